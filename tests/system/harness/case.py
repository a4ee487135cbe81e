"""The base class of system tests."""
import sys
import unittest

from . import codec
from .broker import Mosquitto, Weir


class TestCase(unittest.TestCase):
    """Its brokers are stopped after each test, which fails if one crashed."""

    def run(self, result=None):
        self._logs = []
        faults_before = len(result.failures) + len(result.errors)
        super().run(result)
        if len(result.failures) + len(result.errors) > faults_before:
            for log in self._logs:
                print(f"\n--- a broker's log in {self.id()}\n{log[-4000:]}", file=sys.stderr)

    def _adopt(self, broker, start):
        self.addCleanup(broker.close)
        self.addCleanup(lambda: self._logs.append(broker.log(whole=True)))
        return broker.start() if start else broker

    def weir(self, config=None, start=True, **options):
        return self._adopt(Weir(config, **options), start)

    def mosquitto(self, lines=(), start=True, **options):
        return self._adopt(Mosquitto(lines, **options), start)

    def assert_dropped(self, client, reason):
        """The broker closes the connection, after only a DISCONNECT, in MQTT 5, with `reason`."""
        self.assertEqual([(packet.type, packet.reason) for packet in client.wait_closed()],
                         [(codec.DISCONNECT, reason)] if client.version == 5 else [])

    def assert_payloads(self, messages, *payloads):
        self.assertEqual([message.payload for message in messages],
                         [codec.to_bytes(payload) for payload in payloads])


class OneBrokerCase(TestCase):
    """Each test has a fresh `broker`, with `config`, and clients of one `version`."""

    config = {}
    version = 5

    def setUp(self):
        self.broker = self.weir(self.config)

    def open(self, **options):
        return self.broker.open(**{"version": self.version, **options})

    def connect(self, client_id="", **options):
        return self.broker.connect(client_id, **{"version": self.version, **options})

    def subscriber(self, *filters, qos=0, **options):
        client = self.connect(**options)
        self.assertEqual(client.subscribe(*filters, qos=qos).reasons, [qos] * len(filters))
        return client

    def publish(self, topic, *payloads, qos=1, **fields):
        """From a new MQTT 5 client; all have been routed when this returns."""
        client = self.broker.connect()
        for payload in payloads:
            client.publish(topic, payload, qos, **fields)
        client.ping()
        client.disconnect()
