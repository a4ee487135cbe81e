"""What is measured: a name, weir-load's options, and the figures to take from its report."""

from dataclasses import dataclass, field
from typing import Mapping

# Keys of `weir-load --json`, and their words in the table.
FIGURES = {
    "broker_cpu_ns": "CPU a message, ns",
    "messages_per_s": "Messages a second",
    "latency_p50_us": "Median latency, µs",
    "latency_p99_us": "99% latency, µs",
    "resident_kb": "Resident memory, KB",
    "disk_bytes_per_message": "Bytes written a message",
}
CPU, RATE, MEDIAN, TAIL, MEMORY, DISK = FIGURES

BROKERS = ("weir", "mosquitto", "flashmq")
WITH_FLOOR = BROKERS + ("floor",)  # the floor neither matches nor keeps


@dataclass(frozen=True)
class Workload:
    title: str
    options: str
    figures: tuple[str, ...] = (CPU, RATE)
    kinds: tuple[str, ...] = BROKERS
    bridge_qos: int = 0  # if set, the subscriber is on a second broker, across a bridge
    weir_settings: Mapping[str, object] = field(default_factory=dict)


def fan_in(qos: int, window: int) -> str:
    return f"--publishers 100 --qos {qos} --window {window}"


def idle(clients: int) -> str:
    return f"--publishers 0 --subscribers 0 --idle {clients} --seconds 0.2"


def queued(messages: int) -> str:
    return f"{fan_in(1, 16)} --payload 256 --durable --publish-only --messages {messages}"


WORKLOADS = {
    "qos0": Workload("100 to 1, QoS 0, W 64", fan_in(0, 64), kinds=WITH_FLOOR),
    "qos1": Workload("100 to 1, QoS 1, W 16", fan_in(1, 16), kinds=WITH_FLOOR),
    "qos2": Workload("100 to 1, QoS 2, W 16", fan_in(2, 16), kinds=WITH_FLOOR),
    "fan-out": Workload(
        "1 to 100, QoS 0, W 256", "--subscribers 100 --window 256", kinds=WITH_FLOOR),
    "pairs": Workload("50 pairs, QoS 1, W 64", "--pairs 50 --qos 1 --window 64"),
    "wildcards": Workload(
        "100 to 1 beside 21,000 other wildcard subscriptions",
        f"{fan_in(0, 64)} --wildcards 21000"),
    "large": Workload(
        "10 to 1, 16 KB, W 8", "--publishers 10 --payload 16384 --window 8", kinds=WITH_FLOOR),
    "sensors": Workload(
        "1,000 sensors, QoS 1, 20,000 a second, unbatched",
        "--publishers 1000 --qos 1 --rate 20000", (CPU, RATE, MEDIAN, TAIL), WITH_FLOOR),
    "started": Workload("Started", idle(0), (MEMORY,)),
    "idle-1k": Workload("1,000 idle clients, a subscription each", idle(1000), (MEMORY,)),
    "idle-10k": Workload("10,000 idle clients, a subscription each", idle(10_000), (MEMORY,)),
    # FlashMQ keeps at most 65,535 messages for a session.
    "queued-100k": Workload(
        "100,000 messages of 256 bytes queued", queued(100_000), (MEMORY, DISK),
        ("weir", "mosquitto")),
    "queued-1m": Workload(
        "1,000,000 messages of 256 bytes queued", queued(1_000_000), (MEMORY, DISK), ("weir",),
        weir_settings={"max_session_backlog": "512MB"}),
    # The peers run with persistence on, but only Weir syncs before it acknowledges.
    "durable": Workload(
        "Durable QoS 1, 100 to 1, W 16", f"{fan_in(1, 16)} --durable", (RATE, CPU, DISK)),
    "durable-lone": Workload(
        "A lone durable message", "--qos 1 --window 1 --durable --publish-only --messages 500",
        (DISK,), ("weir",)),
    "bridge-qos1": Workload(
        "Through a bridge, 100 to 1, QoS 1, W 16", fan_in(1, 16), (RATE, CPU),
        ("weir", "mosquitto"), bridge_qos=1),
    "bridge-qos2": Workload(
        "Through a bridge, 100 to 1, QoS 2, W 16", fan_in(2, 16), (RATE, CPU),
        ("weir", "mosquitto"), bridge_qos=2),
}
