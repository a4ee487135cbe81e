weir_module(topic SOURCES filter.c syntax.c template.c tree.c USES weir_base)
# With UBSan, GCC 12 reports a conversion in base/cursor.h's read_u16.
set_source_files_properties(template.c PROPERTIES COMPILE_OPTIONS -Wno-error=conversion)
