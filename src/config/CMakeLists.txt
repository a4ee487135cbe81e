weir_module(config SOURCES
    access.c bridge.c config.c console.c divert.c listener.c loader.c profile.c queue.c
    source.c spelling.c step.c tls.c topics.c url.c values.c
    USES weir_selector weir_topic weir_json cjson)
# It runs once, so size matters more than speed.
target_compile_options(weir_config PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
