"""Nothing calls the C allocator once Weir is serving, the C library's name lookup aside."""
import json
import re
import ssl
import subprocess

import harness
from harness import certificate, websocket

CALL = "C allocator called"  # what allocator_log.c writes
LOGIN = {"username": "ana", "password": "s3cret"}


def tls_listener(name, **more):
    tls = {"cert": certificate(name + ".crt"), "key": certificate(name + ".key"), **more}
    return {"url": "mqtts://127.0.0.1:{port}", "tls": tls}


class Allocator(harness.TestCase):
    def watched(self, config):
        return self.weir(config, start=False,
                         env={"LD_PRELOAD": harness.program("allocator_log.so")})

    def calls_since_ready(self, weir):
        return re.split(weir.READY, weir.log(), maxsplit=1)[1].count(CALL)

    def test_a_name_lookup_is_seen(self):
        """So the other test can fail."""
        upstream = self.weir(start=False)
        weir = self.watched({"bridges": [{"name": "up", "topic": "a",
                                          "url": f"mqtt://localhost:{upstream.port}"}]}).start()
        harness.wait_until(lambda: self.calls_since_ready(weir), "a call to the allocator")

    def gateway(self, upstream):
        weir = self.watched({
            "memory": "16MB",
            "password_file": "passwd",
            "listeners": [{}, tls_listener("server"), tls_listener("rsa"),
                          tls_listener("server", client_ca=certificate("ca.crt"),
                                       crl=certificate("ca.crl")),
                          {"url": "ws://127.0.0.1:{port}"}],
            "acl": [{"topic": "#", "allow": ["publish", "subscribe"]},
                    {"topic": "$queue/photos", "allow": ["subscribe"]}],
            "queues": [{"name": "photos", "topic": "photos"}],
            "diverts": [{"name": "hot", "from": "site/+", "to": "up/{1}",
                         "selector": "payload.temp > 30.5 AND mqtt.topic LIKE '%oven'",
                         "transform": [{"deadband": {"field": "temp", "change": 0.25}},
                                       {"keep_fields": ["temp"]},
                                       {"set_field": {"at": "{now}"}},
                                       {"set_property": {"by": "{client_id}"}}]}],
            "bridges": [{"name": "up", "topic": "up/#", "url": upstream.urls[1],
                         "subscribe": "down/#", "reconnect_max": "200ms",
                         "tls": {"ca": certificate("ca.crt"), "server_name": "localhost"}}]})
        subprocess.run(["mosquitto_passwd", "-c", "-b", weir.folder / "passwd", *LOGIN.values()],
                       check=True)
        return weir.start()

    def log_in_every_way(self, weir):
        for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            for listener, name in ((1, None), (2, None), (3, "client")):
                context = harness.tls_context(name)
                context.maximum_version = version
                weir.connect(listener=listener, tls=context, **({} if name else LOGIN)).disconnect()
        browser = harness.Client(websocket.WebSocket(weir.open(4).socket))
        browser.connect(**LOGIN)
        browser.disconnect()
        with self.assertRaises((harness.Closed, OSError)):
            weir.connect(listener=3, tls=harness.tls_context("revoked"))
        weir.connect(username="ana", password="wrong", reason=0x86)
        garbler = weir.connect(will={"topic": "wills", "payload": "gone"}, **LOGIN)
        garbler.send(b"\xff\xff\xff\xff\xff")
        garbler.wait_closed()

    def fill_and_drain_the_store(self, weir):
        """With more than memory holds, so that segments are made, read back and removed."""
        client = weir.connect(**LOGIN)
        for _ in range(100):
            client.publish("photos", bytes(200_000), qos=1)
        client.subscribe("$queue/photos", qos=1)
        self.assertEqual([len(photo.payload) for photo in client.messages(100)], [200_000] * 100)
        client.disconnect()

    def test_no_call_while_serving(self):
        upstream = self.weir({"listeners": [{}, tls_listener("server")],
                              "queues": [{"name": "in", "topic": "up/#"}]}, start=False)
        weir = self.gateway(upstream)
        self.log_in_every_way(weir)
        self.fill_and_drain_the_store(weir)

        logger = weir.connect("logger", durable=True, **LOGIN)
        logger.subscribe("$select/(payload.temp * 1.8 + 32 > 2.12e2)/site/#", "down/#", qos=2)
        logger.disconnect()
        sensor = weir.connect(listener=1, tls=harness.tls_context(), **LOGIN)
        temps = [101.5 + step for step in range(30)]
        for step, temp in enumerate(temps):
            sensor.publish("site/oven", json.dumps({"temp": temp, "rpm": 7}), qos=1 + step % 2,
                           retain=True)
        logger = weir.connect("logger", durable=True, **LOGIN)
        self.assertEqual([json.loads(each.payload)["temp"] for each in logger.messages(30)], temps)

        office = upstream.start().connect()
        office.subscribe("$queue/in", qos=1)
        self.assertEqual([json.loads(each.payload)["temp"] for each in office.messages(30)], temps)
        office.publish("down/oven", "off", qos=1, retain=True)
        self.assertEqual(logger.message().payload, b"off")
        self.assertEqual(self.calls_since_ready(weir), 0)


if __name__ == "__main__":
    harness.main()
