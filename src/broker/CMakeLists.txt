weir_module(broker SOURCES broker.c check.c setup.c
    USES weir_admin weir_bridge weir_config weir_console weir_server)
