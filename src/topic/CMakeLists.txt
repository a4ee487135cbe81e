weir_module(topic SOURCES filter.c level.c syntax.c template.c tree.c USES weir_base)
