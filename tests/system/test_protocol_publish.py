"""Publishing: QoS flows, resending, retained messages and properties.

Clauses are named as in test_protocol_connect.py.
"""
import time

import harness
from harness import codec
from harness.codec import PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL


def summary(packets):
    return [(packet.type, packet.id) for packet in packets]


class Flows(harness.OneBrokerCase):
    def test_delivery_is_at_the_lower_qos(self):
        """3.1.1: 2.3.1-5, -6, 3.3.4-1, 3.8.4-6, 4.3.1-1, 4.3.2-1, 4.3.3-1.
        5: 2.2.1-2, -5, 3.3.4-1, 3.8.4-8, 4.3.1-1, 4.3.2-2, -4, 4.3.3-2, -4, -8, -11."""
        listeners = [self.subscriber("a", qos=qos) for qos in range(3)]
        client = self.connect()
        for qos in range(3):
            client.publish("a", bytes(range(256)), qos)
            for granted, listener in enumerate(listeners):
                message = listener.message()
                self.assertEqual((message.topic, message.payload, message.qos, message.dup),
                                 ("a", bytes(range(256)), min(qos, granted), False))

    def test_dup_is_not_passed_on_and_qos_1_is_always_new(self):
        """3.1.1: 3.3.1-3, 4.3.2-2. 5: 3.3.1-3, 4.3.2-5."""
        listener = self.subscriber("a", qos=1)
        client = self.connect()
        client.publish("a", "x", qos=1, id=7)
        client.publish("a", "y", qos=1, id=7, dup=True)
        self.assertEqual([(m.payload, m.dup) for m in listener.pending()],
                         [(b"x", False), (b"y", False)])

    def test_qos_2_is_delivered_once_until_released(self):
        """3.1.1: 4.3.3-2. 5: 4.3.3-10 to -12."""
        listener = self.subscriber("a", qos=2)
        for is_resent in (False, True):
            client = self.connect("c", durable=True)
            for dup in (is_resent, True):
                client.send_publish("a", "first", qos=2, id=7, dup=dup)
                client.expect(PUBREC, 7)
        client.ack(PUBREL, 7)
        self.assertEqual(client.expect(PUBCOMP, 7).reason, 0)
        client.publish("a", "second", qos=2, id=7)
        self.assert_payloads(listener.pending(), "first", "second")

    def test_an_unknown_identifier_is_answered(self):
        """3.1.1: 4.3.3-2. 5: 3.6.2-1, 3.7.2-1, 4.3.3-11."""
        client = self.connect(auto_ack=False)
        for sent, answer in ((PUBREL, PUBCOMP), (PUBREC, PUBREL)):
            client.ack(sent, 9)
            self.assertEqual(client.expect(answer, 9).reason, 0x92 if self.version == 5 else 0)
        client.ack(PUBACK, 9)
        client.ack(PUBCOMP, 9)
        client.ping()

    def test_the_wrong_acknowledgement_is_a_protocol_error(self):
        for qos, wrong in ((1, PUBREC), (1, PUBCOMP), (2, PUBACK), (2, PUBCOMP)):
            client = self.subscriber("a", qos=qos, auto_ack=False)
            self.publish("a", "x", qos=2)
            client.ack(wrong, client.message().id)
            self.assert_dropped(client, 0x82)

    def test_what_is_unacknowledged_is_resent_in_order_at_reconnection(self):
        """3.1.1: 2.3.1-2 to -4, 3.3.1-1, 4.3.2-1, 4.3.3-1, 4.4.0-1, 4.6.0-1.
        5: 2.2.1-4, 3.3.1-1, 4.3.2-1, -3, 4.3.3-1, -3, -5, -6, 4.4.0-1, 4.6.0-1."""
        client = self.subscriber("a", qos=2, client_id="c", durable=True, auto_ack=False)
        self.publish("a", "0", "1", qos=2)
        self.publish("a", "2", "3", "4", qos=1)
        ids = [message.id for message in client.messages(5)]
        self.assertEqual(len(set(ids)), 5)
        client.ack(PUBREC, ids[0])
        client.expect(PUBREL, ids[0])
        client.ack(PUBACK, ids[3])
        self.assertEqual(client.pending(), [])
        client.disconnect()
        self.publish("a", "5")

        client = self.connect("c", durable=True, auto_ack=False)
        packets = [client.receive() for _ in range(5)]
        self.assertEqual(summary(packets[:4]), [(PUBREL, ids[0]), (PUBLISH, ids[1]),
                                                (PUBLISH, ids[2]), (PUBLISH, ids[4])])
        self.assertEqual([(packet.payload, packet.dup) for packet in packets[1:]],
                         [(b"1", True), (b"2", True), (b"4", True), (b"5", False)])

    def test_an_identifier_in_use_is_not_given_out_again(self):
        """3.1.1: 2.3.1-4. 5: 2.2.1-4."""
        client = self.subscriber("a", qos=1, auto_ack=False)
        sender = self.connect()
        sender.publish("a", qos=1)
        held = client.message().id
        for _ in range(10):
            sender.send(codec.publish(self.version, "a", qos=1) * 300)
            ids = [message.id for message in client.messages(300)]
            self.assertEqual(len(set(ids) - {held}), 300)
            client.send(b"".join(codec.ack(self.version, PUBACK, id) for id in ids))

    def test_order_is_kept(self):
        """3.1.1 and 5: 4.6.0-2 to -6."""
        listeners = [self.subscriber("a", qos=2, client_id=name, durable=name == "durable")
                     for name in ("durable", "clean")]
        client = self.connect()
        numbers = range(1, 201)
        for qos in range(3):
            client.send(b"".join(codec.publish(self.version, "a", str(n), qos, id=n)
                                 for n in numbers))
            for number in numbers if qos else ():
                client.expect(PUBACK if qos == 1 else PUBREC, number)
            for listener in listeners:
                self.assert_payloads(listener.messages(200), *map(str, numbers))

    def test_the_last_retained_message_is_given_to_new_subscriptions(self):
        """3.1.1: 3.3.1-5 to -9, -12. 5: 3.3.1-5, -8, -9, -12."""
        early = self.subscriber("a/+")
        self.publish("a/0", "old", qos=2, retain=True)
        for qos in range(3):
            self.publish(f"a/{qos}", "new", qos=qos, retain=True)
        self.publish("a/1", "not retained")
        self.assertEqual([message.retain for message in early.pending()], [False] * 5)
        for durable in (False, True):
            late = self.subscriber("a/+", qos=1, client_id="late", durable=durable)
            self.assertCountEqual([(m.topic, m.payload, m.qos, m.retain) for m in late.pending()],
                                  [(f"a/{qos}", b"new", min(qos, 1), True) for qos in range(3)])

    def test_an_empty_retained_message_is_delivered_and_clears_the_topic(self):
        """3.1.1: 3.3.1-10, -11. 5: 3.3.1-6, -7."""
        early = self.subscriber("a")
        self.publish("a", "x", "", "", retain=True)
        self.assert_payloads(early.pending(), "x", "", "")
        self.assertEqual(self.subscriber("a").pending(), [])

    def test_a_topic_name_has_no_wildcard_and_is_not_empty(self):
        """3.1.1: 3.3.2-2, 4.7.1-1, 4.7.3-1. 5: 3.3.2-2, 4.7.0-1, 4.7.3-1."""
        for topic, reason in (("a/+", 0x90), ("#", 0x90), ("a#b", 0x90), ("", 0x82)):
            with self.subTest(topic):
                client = self.connect()
                client.send_publish(topic, qos=1)
                self.assert_dropped(client, reason)

    def test_a_malformed_packet_closes_only_its_own_connection(self):
        """3.1.1: 1.5.3-1, -2, 2.2.2-1, -2, 2.3.1-1, 3.3.1-2, -4, 3.3.2-1, 3.6.1-1, 3.8.1-1,
        3.8.3-1, -3, -4, 3.10.1-1, 3.10.3-1, -2, 4.7.3-2, 4.8.0-1.
        5: 1.5.4-1, -2, 2.1.3-1, 2.2.1-3, 3.3.1-2, -4, 3.3.2-1, 3.6.1-1, 3.8.1-1, 3.8.3-1, -2, -5,
        3.10.1-1, 3.10.3-1, -2, 4.7.3-2, 4.13.1-1."""
        v = self.version
        listener = self.subscriber("a/#")
        malformed = [
            codec.publish(v, b"a/\xed\xa0\x80"), codec.publish(v, "a/\0"),
            codec.publish(v, "a", qos=3), codec.publish(v, "a", dup=True),
            codec.frame(PUBREL, b"\0\1", flags=0), codec.frame(PUBACK, b"\0\1", flags=2),
            b"\x80" + codec.subscribe(v, 1, [("a", 0)])[1:], codec.subscribe(v, 1, [("a", 0x40)]),
            codec.subscribe(v, 1, [(b"\xff", 0)]), b"\xa0" + codec.unsubscribe(v, 1, ["a"])[1:],
            codec.unsubscribe(v, 1, [b"\xff"]), codec.frame(codec.PINGREQ, flags=8),
            b"\x30\xff\xff\xff\xff\x01", codec.frame(0)]
        errors = [codec.publish(v, "a", qos=1, id=0), codec.subscribe(v, 0, [("a", 0)]),
                  codec.subscribe(v, 1, []), codec.subscribe(v, 1, [("a", 3)]),
                  codec.unsubscribe(v, 1, []), codec.connack(v), codec.suback(v, 1, [0]),
                  codec.frame(codec.PINGRESP)]
        for packet in malformed + errors:
            with self.subTest(packet):
                client = self.connect()
                client.send(packet)
                self.assert_dropped(client, 0x81 if packet in malformed else 0x82)
        self.assertEqual(listener.pending(), [])


class Flows311(Flows):
    version = 4


class Publish5(harness.OneBrokerCase):
    def test_properties_pass_unaltered_live_stored_and_retained(self):
        """5: 3.3.2-4, -15 to -18, -20."""
        properties = {"payload_format": 1, "content_type": "text/é", "response_topic": "r/s.t",
                      "correlation_data": b"\0\xff", "user": [("b", "1"), ("a", ""), ("b", "1")]}
        live, old = self.subscriber("a"), self.subscriber("a", version=4)
        self.subscriber("a", qos=1, client_id="away", durable=True).disconnect()
        self.publish("a", "x", retain=True, properties=properties)
        for client in (live, self.connect("away", durable=True), self.subscriber("a")):
            self.assertEqual(client.message().properties, properties)
        self.assert_payloads(old.pending(), "x")

    def test_properties_that_a_client_may_not_send(self):
        """5: 1.5.7-1, 3.3.2-13, -14, -19, 3.3.4-6."""
        for properties, reason in (({"subscription_id": 1}, 0x82), ({"response_topic": "#"}, 0x82),
                                   ({"content_type": ["a", "b"]}, 0x82), ({"will_delay": 1}, 0x81),
                                   ({"response_topic": b"\xff"}, 0x81), (b"\x7f\0", 0x81),
                                   ({"content_type": b"\xff"}, 0x81), ({"user": {"\0": ""}}, 0x81)):
            with self.subTest(properties):
                client = self.connect()
                client.send_publish("a", properties=properties)
                self.assert_dropped(client, reason)

    def test_messages_expire_unless_their_delivery_has_begun(self):
        """5: 3.3.2-5, -6, 4.3.3-7, -13."""
        self.subscriber("a/+", qos=1, client_id="away", durable=True).disconnect()
        begun = self.subscriber("a/short", qos=2, client_id="begun", durable=True, auto_ack=False)
        self.publish("a/short", "short", qos=2, retain=True, properties={"message_expiry": 1})
        self.publish("a/long", "long", retain=True, properties={"message_expiry": 100})
        self.assertEqual(begun.message().properties, {"message_expiry": 1})
        begun.close()
        time.sleep(1.2)
        for client in (self.connect("away", durable=True), self.subscriber("a/+")):
            [message] = client.pending()
            self.assertIn(message.properties["message_expiry"], range(80, 100))
        self.assert_payloads(self.connect("begun", durable=True).pending(), "short")

    def test_aliases_stand_for_topics_on_one_connection(self):
        """5: 3.1.2-26, -27, 3.3.2-7, -11, -12."""
        listener = self.subscriber("a/+")
        client = self.connect("c", durable=True)
        last = client.connack.properties["topic_alias_maximum"]
        for topic, alias in (("a/1", 1), ("a/2", last), ("", 1), ("a/3", 1), ("", last), ("", 1)):
            client.publish(topic, qos=1, properties={"topic_alias": alias})
        self.assertEqual([(m.topic, m.properties) for m in listener.pending()],
                         [(f"a/{n}", {}) for n in (1, 2, 1, 3, 2, 3)])
        client = self.connect("c", durable=True)
        client.send_publish("", properties={"topic_alias": 1})
        self.assert_dropped(client, 0x82)

    def test_an_alias_must_be_in_range(self):
        """5: 3.2.2-17, 3.3.2-8, -9."""
        for alias in (0, self.connect().connack.properties["topic_alias_maximum"] + 1):
            client = self.connect()
            client.send_publish("a", properties={"topic_alias": alias})
            self.assert_dropped(client, 0x94)

    def test_a_repeated_qos_2_publish_still_sets_its_alias(self):
        """5: 3.3.2-7, 4.3.3-10."""
        listener = self.subscriber("a")
        for dup in (False, True):
            client = self.connect("c", durable=True)
            client.send_publish("a", "x", qos=2, id=9, dup=dup, properties={"topic_alias": 1})
            client.expect(PUBREC, 9)
        client.publish("", "y", qos=1, properties={"topic_alias": 1})
        self.assert_payloads(listener.pending(), "x", "y")

    def test_the_clients_receive_maximum_is_kept_to(self):
        """5: 3.3.4-9, -10, 4.9.0-1 to -3."""
        def settled():
            return client.drain() + client.drain()

        client = self.subscriber("a", qos=2, auto_ack=False, properties={"receive_maximum": 2})
        self.publish("a", "0", qos=1)
        self.publish("a", "1", "2", "3", "4", qos=2)
        first, second = client.messages(2)
        self.assertEqual(settled(), [])
        client.ack(PUBACK, first.id)
        third = client.message()
        client.ack(PUBREC, second.id)
        client.expect(PUBREL, second.id)
        self.assertEqual(settled(), [])
        client.ack(PUBCOMP, second.id)
        fourth = client.message()
        client.ack(PUBREC, third.id, reason=0x80)
        self.assert_payloads([third, fourth, client.message()], "2", "3", "4")

    def test_a_smaller_receive_maximum_holds_for_resends(self):
        """5: 3.3.4-9, 4.9.0-1."""
        client = self.subscriber("a", qos=1, client_id="c", durable=True, auto_ack=False)
        self.publish("a", "0", "1", "2")
        client.messages(3)
        client = self.connect("c", durable=True, auto_ack=False, properties={"receive_maximum": 1})
        for payload in "012":
            message = client.message()
            self.assert_payloads([message] + client.drain() + client.drain(), payload)
            client.ack(PUBACK, message.id)

    def test_a_refused_message_is_not_sent_again(self):
        """5: 4.4.0-2."""
        client = self.subscriber("a", qos=2, client_id="c", durable=True, auto_ack=False)
        for qos, answer in ((1, PUBACK), (2, PUBREC)):
            self.publish("a", "x", qos=qos)
            client.ack(answer, client.message().id, reason=0x80)
        self.assertEqual(client.disconnect(), [])
        self.assertEqual(self.connect("c", durable=True).pending(), [])

    def test_what_is_too_large_for_a_client_counts_as_delivered(self):
        """5: 3.1.2-24, -25."""
        limits = {"maximum_packet_size": 64, "receive_maximum": 1}
        client = self.subscriber("a", qos=1, client_id="c", durable=True, properties=limits)
        self.publish("a", "x" * 57, "y" * 56, "z" * 57)
        self.assertEqual([message.size for message in client.pending()], [64])
        client.disconnect()
        self.assertEqual(self.connect("c", durable=True).pending(), [])


if __name__ == "__main__":
    harness.main()
