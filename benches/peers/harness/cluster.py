"""Real Kafka on loopback, and its topics."""
import contextlib
import mmap
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from .drivers import BUILD, CLUSTER, call

PORT: int = int(os.environ.setdefault("KAFKA_PORT", "19100"))
FOLDER: Path = Path(os.environ.setdefault("KAFKA_DIR", f"/dev/shm/kafka-cluster-{PORT}"))
os.environ.setdefault("KAFKA_HEAP", "2g")
SETTINGS: list[str] = ["log.segment.delete.delay.ms=0", "log.initial.task.delay.ms=0", "auto.create.topics.enable=false",
                       "log.index.size.max.bytes=262144"]
CLEAN_UP_S: int = 30
TOUCHED_BYTES: int = 512 << 20


@contextlib.contextmanager
def running(nodes: int) -> Iterator[None]:
    try:
        call(CLUSTER, "start", nodes, *SETTINGS)
        yield
    finally:
        call(CLUSTER, "stop")


def bootstrap(has_tls: bool = False) -> str:
    return f"127.0.0.1:{PORT + has_tls}"


def admin(command: str, *arguments: object) -> str:
    return call(BUILD / "go" / "admin", command, bootstrap(), *arguments)


def fresh_name() -> str:
    return f"peers-{uuid.uuid4().hex[:8]}"


def touch_free_memory() -> None:
    """A virtual machine gives free pages back to its host. Whoever next touches one pays for a fault there, which can double
    a producer's CPU. So the pages that the log and the sockets are about to take are touched first."""
    mmap.mmap(-1, TOUCHED_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


@contextlib.contextmanager
def fresh_topic(partitions: int, with_warmup: bool = False) -> Iterator[str]:
    touch_free_memory()
    topic = fresh_name()
    names = [topic, f"{topic}-warmup"][: 1 + with_warmup]
    for name in names:
        admin("create", name, partitions)
    try:
        yield topic
    finally:
        for name in names:
            admin("delete", name)
        deadline = time.monotonic() + CLEAN_UP_S  # freeing the files must not overlap the next measurement
        while any(FOLDER.glob(f"data-*/{topic}*")) and time.monotonic() < deadline:
            time.sleep(0.02)


def records_in(topic: str, partitions: int) -> int:
    return sum(map(int, admin("ends", topic, partitions).split()))


def bytes_in(topic: str) -> int:
    return sum(segment.stat().st_size for segment in FOLDER.glob(f"data-*/{topic}-[0-9]*/*.log"))
