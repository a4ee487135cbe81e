set(sources access.c bridge.c config.c console.c divert.c listener.c loader.c profile.c queue.c
    source.c spelling.c step.c tls.c topics.c url.c values.c)
set(uses weir_selector weir_topic weir_json cjson)
weir_module(config SOURCES ${sources} USES ${uses})
target_compile_options(weir_config PRIVATE -Wno-missing-field-initializers) # with HELP empty

# The same with each key's help text, for weirctl. The broker has no use for it.
add_library(weir_config_with_help STATIC ${sources})
target_link_libraries(weir_config_with_help PUBLIC ${uses})
target_compile_definitions(weir_config_with_help PUBLIC CONFIG_HAS_HELP)
