"""Access rules, on every way that a message can reach a client."""
import harness

USERS = ["root", "ana", "ben", "ana/x", "+"]
BOTH = ["publish", "subscribe"]
RULES = [
    {"user": "ana", "topic": "plant/#", "allow": BOTH},
    {"user": "ana", "topic": "plant/+/payroll/#", "deny": BOTH},
    {"topic": "devices/{username}/#", "allow": BOTH},
    {"topic": "clients/{client_id}", "allow": "publish"},
    {"user": "ana", "topic": "$queue/all", "allow": "subscribe"},
    {"user": "ana", "topic": "copies/#", "allow": "subscribe"},
    {"user": "root", "topic": "#", "allow": BOTH},
    {"user": "root", "topic": "$queue/#", "allow": "subscribe"},
    {"topic": "end", "allow": BOTH},
]
SECRET, OPEN = "plant/1/payroll/may", "plant/1/power"


class Rules(harness.TestCase):
    def start(self, **config):
        self.config = {"password_file": "passwd", "acl": RULES,
                       "listeners": [{"anonymous": True}, {"syntax": "activemq"},
                                     {"syntax": "fiorano"}], **config}
        self.broker = self.weir(self.config, files={
            "passwd": harness.password_file({user: "pw" for user in USERS})})

    def login(self, user, client_id="", **options):
        return self.broker.connect(client_id, username=user, password="pw", **options)

    def publish_both(self, **fields):
        root = self.login("root")
        for topic, payload in ((SECRET, "secret"), ("office", "unlisted"), (OPEN, "open")):
            self.assertLess(root.publish(topic, payload, qos=1, **fields).reason, 0x80)

    def test_a_denied_publish_is_refused_and_goes_nowhere(self):
        self.start(queues=[{"name": "all", "topic": "plant/#"}])
        root = self.login("root")
        root.subscribe("plant/#", "office", "$queue/all", qos=1)
        for version, reason in ((5, 0x87), (4, 0)):
            ana = self.login("ana", version=version)
            for topic in (SECRET, "office"):
                ana.publish(topic, "x", retain=True)
                for qos in (1, 2):
                    self.assertEqual(ana.publish(topic, "x", qos, retain=True).reason, reason)
        root.subscribe("plant/#", "office")
        self.assertEqual(root.pending(), [])

    def test_the_log_names_the_rule_but_not_for_every_denial(self):
        self.start()
        ana = self.login("ana", "sensor-7", version=4)
        for _ in range(200):
            ana.publish(SECRET, qos=1)
        self.broker.wait_for_log(rf"sensor-7.*{SECRET}.*acl\[1\]")
        self.assertLess(self.broker.log().count(SECRET), 30)

    def test_a_refused_qos_2_identifier_is_free_again(self):
        """5: 4.3.3-9."""
        self.start()
        ana = self.login("ana")
        ana.subscribe("plant/#")
        self.assertEqual(ana.publish(SECRET, "secret", qos=2, id=9).reason, 0x87)
        ana.publish(OPEN, "open", qos=2, id=9)
        self.assert_payloads(ana.pending(), "open")

    def test_a_refusal_explains_itself_only_if_that_is_welcome_and_fits(self):
        """5: 3.1.2-29, 3.4.2-1 to -3, 3.5.2-1 to -3."""
        self.start()
        for properties in ({"request_problem_info": 0}, {"maximum_packet_size": 24}):
            ana = self.login("ana", "c", properties=properties)
            for qos in (1, 2):
                reply = ana.publish(SECRET, qos=qos)
                self.assertEqual((reply.reason, reply.properties), (0x87, {}))

    def test_a_subscription_is_granted_if_any_of_it_is_allowed(self):
        self.start()
        filters = ["#", "+/1/#", "$share/g/plant/#", "office", "plant/+/payroll/#",
                   "$share/g/office", "$select/(TRUE)/office", "$SYS/#"]
        for version, refusal in ((5, 0x87), (4, 0x80)):
            self.assertEqual(self.login("ana", version=version).subscribe(*filters).reasons,
                             [0] * 3 + [refusal] * 5)

    def test_the_denied_part_is_never_delivered_on_any_syntax(self):
        def subscribe_everywhere():
            clients = [self.login("ana", listener=listener) for listener, _ in ways]
            for client, (_, text) in zip(clients, ways):
                self.assertEqual(client.subscribe(text).reasons, [0])
            return clients

        self.start()
        ways = [(0, "#"), (0, "$select/(TRUE)/#"), (1, ">"), (1, "plant.*.>"), (2, "*"),
                (2, "plant.*")]
        live = subscribe_everywhere()
        self.publish_both(retain=True)
        for client in live:
            self.assert_payloads(client.drain(), "open")
        for client in subscribe_everywhere():
            self.assert_payloads([client.message()] + client.drain(), "open")

    def test_no_spelling_gets_round_a_rule(self):
        self.start()
        for listener in (1, 2):
            ana = self.login("ana", listener=listener)
            self.assertEqual(ana.publish(SECRET.replace("/", "."), qos=1).reason, 0x87)
            self.assertEqual(ana.publish(OPEN, qos=1).reason, 0x87)
            self.assertLess(ana.publish(OPEN.replace("/", "."), qos=1).reason, 0x80)
        ana = self.login("ana")
        self.assertEqual(ana.publish(SECRET, qos=1, properties={"topic_alias": 1}).reason, 0x87)
        self.assertEqual(ana.publish("", qos=1, properties={"topic_alias": 1}).reason, 0x87)

    def test_a_shared_message_goes_to_a_member_who_may_have_it(self):
        self.start()
        ana, root = self.login("ana"), self.login("root")
        for member in (ana, root):
            member.subscribe("$share/g/plant/#", qos=1)
        for _ in range(4):
            self.login("root").publish(SECRET, "secret", qos=1)
        self.assertEqual(ana.pending(), [])
        self.assert_payloads(root.pending(), *["secret"] * 4)

    def test_a_queue_needs_its_own_rule_and_a_deny_still_holds(self):
        self.start(queues=[{"name": "all", "topic": "+/#", "except": "end"},
                           {"name": "other", "topic": "plant/#"}])
        self.publish_both()
        ana = self.login("ana")
        self.assertEqual(ana.subscribe("$queue/other", "$select/(TRUE)/$queue/other", "$queue/all",
                                       qos=1).reasons, [0x87, 0x87, 1])
        self.assert_payloads(ana.messages(2), "unlisted", "open")
        root = self.login("root")
        root.subscribe("$queue/all", qos=1)
        self.assert_payloads([root.message()], "secret")

    def test_a_copy_is_read_under_its_new_topic_and_a_deny_still_holds(self):
        self.start(diverts=[{"name": "first", "from": "plant/#", "to": "hop/{topic}"},
                            {"name": "office", "from": "office", "to": "hop/office"},
                            {"name": "second", "from": "hop/#", "to": "copies/{1}"}])
        live, stored = self.login("ana"), self.login("ana", "c", durable=True)
        for client in (live, stored):
            client.subscribe("copies/#", qos=1)
        stored.disconnect()
        self.publish_both(retain=True)
        self.assert_payloads(live.pending(), "unlisted", "open")
        self.broker.restart()
        retained = self.login("ana")
        retained.subscribe("copies/#")
        for client in (retained, self.login("ana", "c", durable=True)):
            self.assertCountEqual([m.payload for m in client.pending()], [b"unlisted", b"open"])

    def test_placeholders_give_each_client_its_own_part(self):
        def may_publish(client, *topics):
            return [client.publish(topic, qos=1).reason < 0x80 for topic in topics]

        self.start()
        self.assertEqual(may_publish(self.login("ana", "c"), "devices/ana/t", "clients/c",
                                     "devices/ben/t", "clients/d"), [True, True, False, False])
        self.assertEqual(may_publish(self.login("ana/x", "a/b"), "devices/ana/x/t", "clients/a/b"),
                         [False, False])
        self.assertEqual(may_publish(self.login("+", "#"), "devices/ana/t", "clients/c"),
                         [False, False])
        self.assertEqual(may_publish(self.broker.connect(), "devices//t"), [False])
        self.assertEqual(self.login("+").subscribe("devices/+/#").reasons, [0x87])

    def test_a_denied_will_does_not_keep_its_client_out_but_is_not_published(self):
        self.start()
        root = self.login("root")
        root.subscribe("plant/#")
        for version in (4, 5):
            self.login("ana", f"v{version}", version=version, will={"topic": SECRET}).close()
            self.broker.wait_for_log(rf"v{version}.*{SECRET}.*acl\[1\]")
        self.login("ana", will={"topic": OPEN, "payload": "gone"}).close()
        self.assert_payloads([root.message()], "gone")

    def test_new_rules_apply_to_what_was_stored_under_old_ones(self):
        self.start(acl=[{"topic": "#", "allow": BOTH}])
        ana = self.login("ana", "c", durable=True, auto_ack=False)
        ana.subscribe("plant/#", "office", qos=1)
        self.publish_both()
        ana.messages(3)
        ana.disconnect()
        self.publish_both()
        self.broker.configure({**self.config, "acl": RULES})
        self.broker.restart()
        self.publish_both()
        self.assert_payloads(self.login("ana", "c", durable=True).pending(), *["open"] * 3)

    def test_the_brokers_own_topics_need_a_rule_that_names_them(self):
        self.start(acl=RULES + [{"user": "ben", "topic": "$SYS/#", "allow": "subscribe"}],
                   bridges=[{"name": "b", "topic": "up",
                             "url": f"mqtt://127.0.0.1:{harness.free_port()}"}])
        state = "$SYS/broker/connection/b/state"
        self.assertEqual(self.login("root").subscribe(state, "$SYS/#").reasons, [0x87, 0x87])
        ben = self.login("ben")
        ben.subscribe(state)
        self.assertEqual(ben.message().topic, state)

    def test_an_empty_list_of_rules_denies_everything(self):
        self.start(acl=[])
        root = self.login("root")
        self.assertEqual(root.publish("a", qos=1).reason, 0x87)
        self.assertEqual(root.subscribe("#").reasons, [0x87])

    def test_no_client_may_publish_under_a_reserved_name(self):
        weir = self.weir()
        listener = weir.connect()
        listener.subscribe("$SYS/forged")
        for topic in ("$SYS/forged", "$queue/q", "$share/g/a", "$select/(TRUE)/a"):
            self.assertGreaterEqual(weir.connect().publish(topic, "x", qos=1).reason, 0x80)
            weir.connect(will={"topic": topic}).disconnect(reason=4)
        self.assertEqual(listener.pending(), [])
        for name, reason in (("edge", 0), ("other", 0x87)):  # as a Mosquitto bridge does
            reply = weir.connect(name).publish("$SYS/broker/connection/edge/state", "1", qos=1)
            self.assertEqual(reply.reason, reason)


if __name__ == "__main__":
    harness.main()
