"""The base class of system tests."""
import sys
import unittest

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
