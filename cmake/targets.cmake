# weir_module(NAME SOURCES ... USES ...): one folder of the core, as the library weir_NAME.
function(weir_module name)
    cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
    add_library(weir_${name} STATIC ${ARG_SOURCES})
    target_include_directories(weir_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(weir_${name} PUBLIC ${ARG_USES})
endfunction()

# weir_test(NAME SOURCES ... USES ...): a CUnit program test_NAME, run from its source folder.
function(weir_test name)
    cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
    add_executable(test_${name} ${ARG_SOURCES})
    target_link_libraries(test_${name} PRIVATE weir_test_support ${ARG_USES})
    target_compile_definitions(test_${name} PRIVATE _GNU_SOURCE)
    add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()
