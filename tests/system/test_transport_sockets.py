"""Unix sockets, IPv6 and WebSocket, through the whole broker."""
import os

import harness
from harness import certificate, codec, websocket

LARGE = os.urandom(300000)


class Sockets(harness.TestCase):
    def test_unix_and_ipv6_clients_share_one_tree(self):
        weir = self.weir({"listeners": [{"url": "unix://{folder}/mqtt.sock"},
                                        {"url": "mqtt://[::1]:{port}"}]})
        clients = [weir.connect(listener=listener) for listener in (0, 1)]
        for client in clients:
            client.subscribe("a", qos=1, no_local=True)
        for sender, receiver in (clients, reversed(clients)):
            sender.publish("a", LARGE, qos=1)
            self.assertTrue(receiver.message().payload == LARGE)
        clients[1].send(codec.frame(0))
        weir.wait_for_log(r"\[::1\]:\d+")

    def test_a_socket_file_left_by_a_crash_is_replaced(self):
        weir = self.weir({"listeners": [{"url": "unix://{folder}/mqtt.sock"}]})
        weir.restart(kill=True)
        weir.connect().ping()
        weir.stop()
        self.assertFalse((weir.folder / "mqtt.sock").exists())


class WebSockets(harness.TestCase):
    def setUp(self):
        self.broker = self.weir({"listeners": [self.listener(), {}]})

    def listener(self):
        return {"url": "ws://127.0.0.1:{port}", "origins": ["https://panel.example"]}

    def stream(self):
        return self.broker.open().socket

    def upgrade(self, fields=None):
        upgraded = websocket.WebSocket(self.stream(), fields)
        self.addCleanup(upgraded.close)
        return upgraded

    def connect(self, **fields):
        client = harness.Client(self.upgrade())
        client.connect(**fields)
        return client

    def test_messages_cross_in_both_directions(self):
        """3.1.1 and 5: 6.0.0-4."""
        web, plain = self.connect(), self.broker.connect(listener=1)
        self.assertIn("Sec-WebSocket-Protocol: mqtt\r\n", web.socket.response)
        for sender, receiver in ((web, plain), (plain, web)):
            receiver.subscribe("a", qos=2, no_local=True)
            sender.publish("a", LARGE, qos=2)
            self.assertTrue(receiver.message().payload == LARGE)

    def test_packets_need_not_line_up_with_frames(self):
        """3.1.1 and 5: 6.0.0-2."""
        client = harness.Client(self.upgrade())
        data = codec.connect(5) + codec.subscribe(5, 1, [("a", 0)]) + codec.publish(5, "a", "x")
        client.socket.send_frame(websocket.BINARY, data[:3], is_final=False)
        client.socket.send_frame(websocket.PING, b"there?")
        self.assertEqual(client.socket.receive_frame(), (websocket.PONG, b"there?"))
        client.socket.send_frame(websocket.CONTINUATION, data[3:-2])
        client.send(data[-2:])
        self.assertEqual([client.receive().type for _ in range(3)],
                         [codec.CONNACK, codec.SUBACK, codec.PUBLISH])

    def test_a_text_frame_or_a_close_frame_ends_the_connection(self):
        """3.1.1 and 5: 6.0.0-1."""
        listener = self.broker.connect(listener=1)
        listener.subscribe("will")
        for opcode in (websocket.TEXT, websocket.CLOSE):
            client = self.connect(will={"topic": "will", "payload": "gone"})
            client.socket.send_frame(opcode, b"")
            self.assertEqual(client.wait_closed(), [])
            self.assert_payloads([listener.message()], "gone")

    def test_the_subprotocol_must_be_offered(self):
        """3.1.1 and 5: 6.0.0-3."""
        self.assertEqual(self.upgrade({"Sec-WebSocket-Protocol": "chat, mqtt"}).status, 101)
        self.assertEqual(self.upgrade({"Sec-WebSocket-Protocol": "chat"}).status, 400)

    def test_a_page_from_another_origin_is_refused_unless_listed(self):
        for origin, status in ((f"http://127.0.0.1:{self.broker.port}", 101),
                               ("https://panel.example", 101), ("http://panel.example", 403),
                               ("https://panel.example.other.example", 403), ("null", 403),
                               ("http://127.0.0.1:1", 403)):
            self.assertEqual(self.upgrade({"Origin": origin}).status, status, origin)
        self.broker.wait_for_log(r"127\.0\.0\.1:\d+.*origins.*http://panel\.example")

    def test_the_reason_for_a_refusal_arrives_before_the_close(self):
        self.connect(properties={"auth_method": "x"}, reason=0x8C)
        client = self.connect()
        client.send(codec.frame(0))
        self.assert_dropped(client, 0x81)


class SecureWebSockets(WebSockets):
    def listener(self):
        return {**super().listener(), "url": "wss://127.0.0.1:{port}",
                "tls": {"cert": certificate("server.crt"), "key": certificate("server.key")}}

    def stream(self):
        return self.broker.open(tls=harness.tls_context()).socket


if __name__ == "__main__":
    harness.main()
