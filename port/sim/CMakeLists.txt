if(BUILD_TESTING)
    weir_module(sim SOURCES disk.c files.c lanes.c lookups.c network.c world.c USES weir_base weir_hooks)
    target_compile_definitions(weir_sim PRIVATE _DEFAULT_SOURCE)
endif()
