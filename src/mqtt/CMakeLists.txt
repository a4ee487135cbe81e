weir_module(mqtt SOURCES property.c protocol.c USES weir_base)
