if(WEIR_TLS)
    set(tls tls.c tls_context.c tls_failure.c tls_psk.c)
else()
    set(tls tls_none.c)
endif()

weir_module(net
    SOURCES dialer.c gate.c http.c layers.c link.c listener.c proxy.c ${tls}
            upgrade.c websocket.c wire.c
    USES weir_mqtt wolfssl)
