weir_module(mqtt SOURCES parse.c property.c protocol.c write.c USES weir_base)
