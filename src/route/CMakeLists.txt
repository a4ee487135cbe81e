weir_module(route USES weir_session weir_transform SOURCES
    declared.c divert.c explain.c inbound.c plan.c repeats.c router.c rules.c)
