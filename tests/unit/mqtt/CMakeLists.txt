weir_test(mqtt_packets SOURCES test_packets.c codec.c USES weir_mqtt)
weir_test(mqtt_faults SOURCES test_faults.c codec.c USES weir_mqtt)
weir_test(mqtt_properties SOURCES test_properties.c USES weir_mqtt)
