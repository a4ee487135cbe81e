# A few seconds of the soak, so that the script keeps working. soak.py says how to run it in full.
find_package(Python3 3.8 REQUIRED COMPONENTS Interpreter)

if(NOT CMAKE_CROSSCOMPILING)
    add_test(NAME soak COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/soak.py --seconds 3)
    set_tests_properties(soak PROPERTIES LABELS system TIMEOUT 300
                         ENVIRONMENT WEIR_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
