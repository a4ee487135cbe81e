weir_module(server USES weir_route SOURCES
    client.c connect.c doors.c login.c presence.c publish.c server.c subscribe.c will.c)
