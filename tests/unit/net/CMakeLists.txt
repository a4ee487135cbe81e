set(certificates ${CMAKE_CURRENT_BINARY_DIR}/certificates)
set(script ${PROJECT_SOURCE_DIR}/tests/support/make_certificates.sh)
add_custom_command(OUTPUT ${certificates}/keys.psk COMMAND ${script} ${certificates} DEPENDS ${script})

add_library(net_rig STATIC rig.c ${certificates}/keys.psk)
target_link_libraries(net_rig PUBLIC weir_net weir_port weir_test_support)
target_compile_definitions(net_rig PRIVATE _GNU_SOURCE CERTIFICATES="${certificates}")

foreach(name IN ITEMS stream tls websocket)
    weir_test(net_${name} SOURCES ${name}.c USES net_rig)
endforeach()
