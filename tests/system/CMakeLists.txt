# Each test_NAME.py drives the real programs on loopback, as the test system_NAME.
find_package(Python3 3.8 REQUIRED COMPONENTS Interpreter)

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
    get_filename_component(file ${script} NAME)
    string(REGEX REPLACE "^test_(.*)\\.py$" "system_\\1" name ${file})
    add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest discover -v
             -s ${CMAKE_CURRENT_SOURCE_DIR} -p ${file})
    set_tests_properties(${name} PROPERTIES LABELS system TIMEOUT 300
                         ENVIRONMENT WEIR_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
