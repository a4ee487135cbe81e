weir_module(broker SOURCES broker.c USES weir_bridge weir_config weir_server)
