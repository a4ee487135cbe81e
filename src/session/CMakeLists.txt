weir_module(session USES weir_access weir_mqtt weir_net weir_selector weir_store SOURCES
    acknowledge.c channel.c channel_input.c consume.c delivery.c hub.c outbox.c queue.c queues.c request.c
    retained.c session.c session_record.c subscription.c)
