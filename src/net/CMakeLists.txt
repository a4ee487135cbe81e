weir_module(net
    SOURCES dialer.c gate.c http.c layers.c link.c listener.c proxy.c tls.c tls_context.c
            tls_failure.c tls_psk.c upgrade.c websocket.c wire.c
    USES weir_base PkgConfig::WOLFSSL)
