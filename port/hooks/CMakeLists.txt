weir_module(hooks SOURCES hooks.c USES PkgConfig::WOLFSSL PkgConfig::CJSON Threads::Threads)
target_include_directories(weir_hooks PUBLIC ${PROJECT_SOURCE_DIR}/port)
