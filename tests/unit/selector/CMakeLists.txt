weir_test(selector_conformance SOURCES conformance.c outcome.c USES weir_selector)
weir_test(selector_language SOURCES language.c outcome.c USES weir_selector)
