add_library(weir_sim_rig STATIC
    client.c crowd.c model.c peer.c rig.c scene.c site.c storm.c trial.c upstream.c)
target_link_libraries(weir_sim_rig PUBLIC weir_broker weir_sim weir_test_support)
target_compile_definitions(weir_sim_rig PRIVATE _DEFAULT_SOURCE)

weir_test(sim_port SOURCES test_port.c USES weir_sim)
foreach(name backlog damage limits model quirks reconnect sync)
    weir_test(sim_${name} SOURCES test_${name}.c USES weir_sim_rig)
endforeach()

add_executable(weir-simulate simulate.c)
target_link_libraries(weir-simulate PRIVATE weir_sim_rig)
add_test(NAME sim_seeds COMMAND weir-simulate 1 100)
set_tests_properties(sim_seeds PROPERTIES TIMEOUT 300 ENVIRONMENT ASAN_OPTIONS=abort_on_error=1)
