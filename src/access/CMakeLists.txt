weir_module(access SOURCES acl.c passwords.c USES weir_topic PkgConfig::WOLFSSL)
# With UBSan, GCC 12 reports a conversion in base/cursor.h's read_u16.
set_source_files_properties(acl.c PROPERTIES COMPILE_OPTIONS -Wno-error=conversion)
