"""Starting and stopping a broker on loopback, with the settings that suit it best."""

import getpass
import json
import resource
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from workloads import Workload

HOST = "127.0.0.1"
PATIENCE_S = 10


class Failure(Exception):
    """A run that gave no figures to trust."""


@dataclass(frozen=True)
class Broker:
    name: str
    kind: str
    program: str


@dataclass(frozen=True)
class Setup:
    workload: Workload
    folder: Path
    port: int
    upstream_port: int  # 0 for no bridge

    @property
    def is_durable(self) -> bool:
        return "--durable" in self.workload.options

    def save(self, lines: list[str]) -> list[str]:
        """Writes the configuration, and returns the arguments that name it."""
        path = self.folder / "broker.conf"
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return ["-c", str(path)]


def weir(setup: Setup) -> list[str]:
    settings: dict[str, object] = {
        "listeners": [{"url": f"mqtt://{HOST}:{setup.port}"}],
        "data_dir": str(setup.folder / "data"),
        **setup.workload.weir_settings,
    }
    if setup.upstream_port:
        settings["bridges"] = [{"name": "up", "topic": "site/#", "qos": setup.workload.bridge_qos,
                                "url": f"mqtt://{HOST}:{setup.upstream_port}"}]
    return setup.save([json.dumps(settings)])


def mosquitto(setup: Setup) -> list[str]:
    lines = [
        f"user {getpass.getuser()}",
        f"listener {setup.port} {HOST}",
        "allow_anonymous true",
        "set_tcp_nodelay true",
        "max_inflight_messages 65535",
        "max_queued_messages 10000000",
        "sys_interval 0",
        "connection_messages false",
    ]
    if setup.is_durable:
        lines += ["persistence true", f"persistence_location {setup.folder}/"]
    if setup.upstream_port:
        lines += [
            "connection up",
            f"address {HOST}:{setup.upstream_port}",
            "bridge_protocol_version mqttv311",  # in MQTT 5, 2.0.11 sends Receive Maximum 0
            "notifications false",
            f"topic site/# out {setup.workload.bridge_qos}",
        ]
    return setup.save(lines)


def flashmq(setup: Setup) -> list[str]:
    lines = [
        "thread_count 1",
        "allow_anonymous true",
        "log_level warning",
        f"rlimit_nofile {resource.getrlimit(resource.RLIMIT_NOFILE)[1]}",
        "max_qos_msg_pending_per_client 65535",
        "max_qos_bytes_pending_per_client 1073741824",
        "client_max_write_buffer_size 1073741824",
        "listen {",
        "protocol mqtt",
        "inet_protocol ip4",
        f"inet4_bind_address {HOST}",
        f"port {setup.port}",
        "tcp_nodelay true",
        "}",
    ]
    if setup.is_durable:
        lines.append(f"storage_dir {setup.folder}")
    if "--window" in setup.workload.options:  # quicker for batches, but costly for idle clients
        lines.append("client_initial_buffer_size 65536")
    return setup.save(lines)


def floor(setup: Setup) -> list[str]:
    return [str(setup.port)]


ARGUMENTS = {"weir": weir, "mosquitto": mosquitto, "flashmq": flashmq, "floor": floor}


def pinned(core: int, command: list[str]) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *command]


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def await_listener(process: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.02)
    raise Failure("the broker did not start")


@contextmanager
def running(broker: Broker, workload: Workload, core: int, scratch: str,
            upstream_port: int = 0) -> Iterator[tuple[int, int]]:
    """A fresh broker's process identifier and port. A Failure gains the end of its log."""
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=scratch) as folder:
        setup = Setup(workload, Path(folder), free_port(), upstream_port)
        command = pinned(core, [broker.program, *ARGUMENTS[broker.kind](setup)])
        log = setup.folder / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            await_listener(process, setup.port)
            yield process.pid, setup.port
        except Failure as failure:
            tail = log.read_text(errors="replace").splitlines()[-5:]
            lines = [str(failure), *(f"  {broker.name}: {line}" for line in tail)]
            raise Failure("\n".join(lines)) from None
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
