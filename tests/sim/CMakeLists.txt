weir_test(sim_port SOURCES test_port.c USES weir_sim)
