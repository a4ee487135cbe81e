add_library(weir_test_support STATIC suite.c)
target_include_directories(weir_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weir_test_support PUBLIC weir_base cunit)
target_link_options(weir_test_support INTERFACE ${WEIR_TEST_LINK_OPTIONS})
