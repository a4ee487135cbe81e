"""What the system tests share: real brokers on loopback, and a plain MQTT client.

    class Example(harness.TestCase):
        def test_delivery(self):
            weir = self.weir({"queues": [{"name": "q", "topic": "a/#"}]})
            weir.connect().publish("a/b", "hello", qos=1)
            consumer = weir.connect()
            consumer.subscribe("$queue/q", qos=1)
            self.assertEqual(consumer.message().payload, b"hello")

To run one file: WEIR_BIN=build/bin python3 tests/system/test_access.py [-k NAME]
"""
from unittest import main

from . import codec
from .broker import Mosquitto, Weir, certificate, free_port, program, tls_context, wait_until
from .case import OneBrokerCase, TestCase
from .client import Client, Closed
from .passwords import password_file

__all__ = ["Client", "Closed", "Mosquitto", "OneBrokerCase", "TestCase", "Weir", "certificate",
           "codec", "free_port", "main", "password_file", "program", "tls_context",
           "wait_until"]
