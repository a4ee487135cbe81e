weir_module(selector SOURCES builder.c compile.c evaluate.c lexer.c subject.c value.c
    USES weir_mqtt weir_topic weir_json m)
