weir_module(route USES weir_session weir_transform SOURCES
    dead_letter.c declared.c divert.c explain.c inbound.c plan.c repeats.c router.c rules.c)
