weir_module(bridge USES weir_route SOURCES
    bridge.c bridges.c connection.c downlink.c greeting.c status.c trial.c uplink.c)
