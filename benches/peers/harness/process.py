"""One run of one driver."""
import contextlib
import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from . import cluster, drivers, tuning
from .workloads import Workload

# Numbers, and the list `times_us`.
Result = dict[str, Any]
PATIENCE_S: int = 120


class Failure(Exception):
    """A driver ended badly, or did not do all of its work."""


class Run:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self.stdin = process.stdin
        self.stdout = process.stdout
        self.started = time.monotonic()

    def line(self) -> bytes:
        self.await_output()
        line = self.stdout.readline()
        if not line:
            raise Failure(f"exit status {self.process.wait()}")
        return line

    def go_on(self, start: int = 0) -> None:
        """Answers its `ready`."""
        self.stdin.write(b"%d\n" % start)
        self.stdin.flush()

    def take_turn(self) -> None:
        """Lets it go on from its `ready`, until it next has something to say."""
        self.line()
        self.go_on()
        self.await_output()

    def await_output(self) -> None:
        if not select.select([self.stdout], [], [], PATIENCE_S)[0]:
            raise Failure(f"no answer in {PATIENCE_S} s")

    def result(self, records: int) -> Result:
        result = json.loads(self.line()) | {"since_launch_s": time.monotonic() - self.started}
        if result["records"] != records:
            raise Failure(f"counted {result['records']} records, not {records}")
        return result

    def cpu_s(self) -> float:
        return time.clock_gettime((~self.process.pid << 3) | 2)  # the id that clock_getcpuclockid(3) gives


def environment(mode: str, workload: Workload) -> dict[str, str]:
    is_writing = mode in ("produce", "paced", "latency")
    variables = {
        "PARTITIONS": workload.partitions,
        "KEYS": is_writing and workload.is_keyed and drivers.BUILD / "keys",
        "VALUES": is_writing and workload.is_json and drivers.BUILD / "values",
        "HEADERS": int(workload.is_json),
        "CODEC": workload.codec,
        "CA": workload.has_tls and cluster.FOLDER / "ca.pem",
        "DEFAULTS": int(workload.has_defaults),
        "GROUP": workload.has_group and not is_writing and cluster.fresh_name(),
        "RATE": workload.rate,
        "SLICE": workload.slice,
        "LINGER": workload.mode == "end-to-end" and "0",
        "WARMUPS": workload.records == 1 and "0",
    }
    return {f"PEER_{name}": str(value) for name, value in variables.items() if value}


@contextlib.contextmanager
def launch(driver: str, mode: str, workload: Workload, topic: str, gap_ms: int = 0) -> Iterator[Run]:
    variables = environment(mode, workload) | {"PEER_GAP_MS": str(gap_ms)}
    if mode == "share":
        cluster.admin("from-start", *(variables["PEER_GROUP"] + suffix for suffix in ["", "-1", "-2", "-3"]))
    size = [str(workload.size)] if mode in ("produce", "paced", "latency") else []
    arguments = [*drivers.command(driver), mode, cluster.bootstrap(workload.has_tls), topic, str(workload.records), *size]
    tuned = {f"PEER_{name}": str(size) for name, size in tuning.sizes(driver, workload).items()}
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=tuned | os.environ | variables) as process:
        try:
            yield Run(process)
        finally:
            process.kill()


def drive(driver: str, mode: str, workload: Workload, topic: str) -> Result:
    with launch(driver, mode, workload, topic) as run:
        return run.result(workload.records)
