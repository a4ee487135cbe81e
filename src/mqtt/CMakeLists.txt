weir_module(mqtt SOURCES message.c parse.c property.c protocol.c write.c USES weir_base)
