"""A build without TLS says so, and keeps what else needs a hash."""
import subprocess

import harness
from harness import certificate, websocket


class NoTls(harness.TestCase):
    def test_tls_is_refused_in_words(self):
        tls = {"cert": certificate("server.crt"), "key": certificate("server.key")}
        for config in ({"listeners": [{"url": "mqtts://127.0.0.1:{port}", "tls": tls}]},
                       {"bridges": [{"name": "up", "topic": "a", "url": "mqtts://127.0.0.1:1"}]}):
            command = self.weir(config, start=False).command
            for extra in [], ["--check"]:
                run = subprocess.run(command + extra, text=True, capture_output=True, timeout=15)
                self.assertEqual(run.returncode, 1)
                self.assertIn("this build of Weir has no TLS", run.stderr)

    def test_passwords_and_websockets_work(self):
        weir = self.weir({"password_file": "passwd",
                          "listeners": [{"url": "ws://127.0.0.1:{port}"}]},
                         files={"passwd": harness.password_file({"ana": "s3cret"})})
        for password, reason in ("s3cret", 0), ("wrong", 0x86):
            client = harness.Client(websocket.WebSocket(weir.open().socket))
            client.connect(username="ana", password=password, reason=reason)


if __name__ == "__main__":
    harness.main()
