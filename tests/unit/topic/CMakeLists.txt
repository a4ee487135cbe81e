foreach(name filter syntax template tree)
    weir_test(topic_${name} SOURCES test_${name}.c reference.c USES weir_topic)
endforeach()
weir_test(topic_conformance SOURCES test_conformance.c USES weir_topic cjson)
