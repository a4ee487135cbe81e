foreach(name bytes containers heap loop)
    weir_test(base_${name} SOURCES test_${name}.c)
endforeach()
# With UBSan, GCC 12 reports a conversion in base/cursor.h's read_u16.
set_source_files_properties(test_bytes.c PROPERTIES COMPILE_OPTIONS -Wno-error=conversion)
