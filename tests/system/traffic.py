"""Making traffic, and measuring what it costs a broker."""
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import harness
from harness import codec

IS_SANITIZED = bool(os.environ.get("WEIR_SANITIZED"))
KB, MB = 1024, 1024 * 1024


def texts(messages):
    return [message.payload.decode() for message in messages]


def numbers(messages):
    return [int(message.payload) for message in messages]


def topics(messages):
    return [message.topic for message in messages]


def subscriber(broker, *filters, qos=1, selector=None, **options):
    """A new client, whose subscriptions have been granted."""
    client = broker.connect(**options)
    properties = {"user": {"selector": selector}} if selector else None
    reasons = client.subscribe(*filters, qos=qos, properties=properties).reasons
    assert reasons == [qos] * len(filters), f"{filters} got {reasons}"
    return client


def publish_all(client, topic, payloads, **fields):
    """At QoS 1, many to a round trip. Each must be accepted."""
    payloads = [payload if isinstance(payload, bytes) else str(payload) for payload in payloads]
    for start in range(0, len(payloads), 100):
        batch = payloads[start:start + 100]
        client.send(b"".join(codec.publish(client.version, topic, payload, 1, id=client.next_id(),
                                           **fields) for payload in batch))
        for _ in batch:
            reply = client.expect(codec.PUBACK)
            assert reply.reason < 0x80, f"refused: {reply}"


def load(broker, *options):
    """Runs weir-load, which checks that each message came once and in order. Gives its report."""
    command = [harness.program("weir-load"), "--json", "--port", broker.port, *options]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def _process_figure(broker, file, name):
    text = Path(f"/proc/{broker.process.pid}/{file}").read_text()
    return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])


def resident_bytes(broker):
    """Leaves out the pages of programs and libraries, which the kernel can take back."""
    return _process_figure(broker, "status", "RssAnon") * KB


def read_bytes(broker):
    return _process_figure(broker, "io", "rchar")


def written_bytes(broker):
    """To files: sending on a socket does not count."""
    return _process_figure(broker, "io", "wchar")


def stored_bytes(folder):
    def size(path):
        try:
            return path.stat().st_size
        except FileNotFoundError:
            return 0
    return sum(map(size, Path(folder).iterdir()))


def quick_folder(test):
    """A folder in memory, for a test of many syncs and a few megabytes."""
    folder = tempfile.mkdtemp(prefix="weir-test-", dir="/dev/shm")
    test.addCleanup(shutil.rmtree, folder)
    return folder
