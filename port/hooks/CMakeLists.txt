weir_module(hooks SOURCES hooks.c USES wolfssl cjson Threads::Threads)
target_include_directories(weir_hooks PUBLIC ${PROJECT_SOURCE_DIR}/port)
target_compile_definitions(weir_hooks PRIVATE WEIR_TLS=$<BOOL:${WEIR_TLS}>)
