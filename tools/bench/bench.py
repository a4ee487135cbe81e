#!/usr/bin/env python3
"""Runs workloads on each broker in turn, and prints a Markdown table of the figures.

A cell is the median of the runs, half their range, and the ratio to the row's first figure.
Each run has a fresh broker, on loopback, with a core to itself. The exit status is 1 if any run
failed, or lost, repeated or reordered a message.
"""

import argparse
import json
import os
import resource
import shutil
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack
from typing import Optional

from brokers import ARGUMENTS, Broker, Failure, pinned, running
from workloads import FIGURES, WORKLOADS, Workload

Report = dict[str, float]
Reports = dict[Broker, Optional[list[Report]]]  # None for a broker that failed

UPSTREAM_KINDS = ("flashmq", "weir", "mosquitto")  # the first of these given is a bridge's far end


def program(path: str) -> str:
    found = shutil.which(path)
    if not found:
        raise argparse.ArgumentTypeError(f"{path} is not a program")
    return found


def named_broker(text: str) -> Broker:
    name, _, path = text.partition("=")
    kind = name.partition("-")[0]
    if kind not in ARGUMENTS or not path:
        raise argparse.ArgumentTypeError(f"{text} is not one of {'=PATH, '.join(ARGUMENTS)}=PATH")
    return Broker(name, kind, program(path))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="workloads:\n" + "\n".join(f"  {n:14}{w.title}" for n, w in WORKLOADS.items()))
    parser.add_argument("brokers", metavar="NAME=PATH", nargs="+", type=named_broker,
                        help=f"one of {', '.join(ARGUMENTS)}, with any suffix after a hyphen")
    parser.add_argument("--load", metavar="PATH", type=program, default="build/bin/weir-load",
                        help="the load generator (%(default)s)")
    parser.add_argument("--only", metavar="A,B", type=lambda text: text.split(","),
                        default=list(WORKLOADS), help="the workloads to run (all)")
    parser.add_argument("--runs", type=int, default=3, help="of each workload (%(default)s)")
    parser.add_argument("--seconds", type=float, default=2, help="of each run (%(default)s)")
    parser.add_argument("--scratch", metavar="FOLDER", default="/var/tmp",
                        help="on the disk to be measured (%(default)s)")
    arguments = parser.parse_args()
    for name in arguments.only:
        if name not in WORKLOADS:
            parser.error(f"no workload is named {name}; there are {', '.join(WORKLOADS)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not os.path.isdir(arguments.scratch):
        parser.error(f"{arguments.scratch} is not a folder")
    return arguments


def drive(command: list[str]) -> Report:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure((done.stderr + done.stdout).strip())
    report: Report = json.loads(done.stdout)
    return report


def run_once(arguments: argparse.Namespace, broker: Broker, workload: Workload) -> Report:
    cores = os.sched_getaffinity(0)
    load_core, broker_core = min(cores), max(cores)
    command = pinned(load_core, [arguments.load, "--json", "--seconds", str(arguments.seconds)])
    command += workload.options.split()
    with ExitStack() as stack:
        upstream_port = 0
        if workload.bridge_qos:
            upstream = next(b for k in UPSTREAM_KINDS for b in arguments.brokers if b.kind == k)
            _, upstream_port = stack.enter_context(
                running(upstream, workload, load_core, arguments.scratch))
            command += ["--subscriber-port", str(upstream_port)]
        pid, port = stack.enter_context(
            running(broker, workload, broker_core, arguments.scratch, upstream_port))
        command += ["--pid", str(pid), "--port", str(port)]
        report = drive(command)
        if "--publish-only" in command:  # what was acknowledged must all be there
            drive(["--drain" if word == "--publish-only" else word for word in command])
    return report


def measure(arguments: argparse.Namespace, workload: Workload) -> Reports:
    """Interleaves the brokers' runs, so that a noisy minute falls on them all."""
    reports: Reports = {b: [] for b in arguments.brokers if b.kind in workload.kinds}
    for _ in range(arguments.runs):
        for broker, runs in reports.items():
            try:
                if runs is not None:
                    runs.append(run_once(arguments, broker, workload))
            except Failure as failure:
                print(f"{broker.name} failed on {workload.title}: {failure}", file=sys.stderr)
                reports[broker] = None
    return reports


def cells(brokers: list[Broker], reports: Reports, figure: str) -> list[str]:
    row = []
    first = None
    for broker in brokers:
        runs = reports.get(broker)
        if not runs:
            row.append("failed" if broker in reports else "")
            continue
        values = [run[figure] for run in runs]
        median = statistics.median(values)
        cell = f"{median:,.0f}"
        if median and len(values) > 1:
            cell += f" ±{(max(values) - min(values)) / 2 / median:.0%}"
        if first is None:
            first = median
        elif first:
            cell += f" ({median / first:.2f}x)"
        row.append(cell)
    return row


def print_row(*row: str) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, and so stop the brokers
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    print_row("Workload", "Figure", *(broker.name for broker in arguments.brokers))
    print_row("---", "---", *("---:" for _ in arguments.brokers))
    has_failed = False
    for name in arguments.only:
        workload = WORKLOADS[name]
        reports = measure(arguments, workload)
        has_failed |= None in reports.values()
        for figure in workload.figures if reports else ():
            print_row(workload.title, FIGURES[figure], *cells(arguments.brokers, reports, figure))
    return int(has_failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
