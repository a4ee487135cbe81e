weir_module(base SOURCES
    arena.c chain.c counters.c fault.c file.c hash.c heap.c log.c loop.c ranges.c sorted.c table.c timer.c
    utf8.c)
target_include_directories(weir_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
