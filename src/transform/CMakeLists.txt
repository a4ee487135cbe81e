weir_module(transform SOURCES edit.c history.c plugin.c transform.c
    USES weir_config weir_json weir_mqtt)
