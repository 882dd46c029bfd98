"""What is measured, and the ratio to the best peer's CPU that we aim for on each."""
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Workload:
    name: str
    mode: str  # a driver's mode, or one that takes several: end-to-end, steady, first-produce, first-consume, idle
    records: int = 2_000_000
    size: int = 100
    partitions: int = 6
    nodes: int = 1
    is_keyed: bool = False
    is_json: bool = False  # with headers, and values of about 220 bytes whatever `size` says
    codec: str | None = None
    has_tls: bool = False
    has_defaults: bool = False
    has_group: bool = False
    rate: int | None = None
    target: float | None = None


def both_ways(name: str, producing: float | None, consuming: float | None, **shape: object) -> list[Workload]:
    return [replace(Workload(f"{mode}-{name}", mode, target=target), **shape)
            for mode, target in [("produce", producing), ("consume", consuming)]]


JSON: dict[str, object] = {"records": 500_000, "is_keyed": True, "is_json": True}
WORKLOADS: list[Workload] = [
    *both_ways("100B", 1 / 5, 1 / 3),
    *both_ways("keyed", 1 / 5, 1 / 3, is_keyed=True),
    *both_ways("10KiB", 1, 1, records=30_000, size=10_240),
    *both_ways("json", None, None, **JSON),
    *both_ways("lz4", 0.7, 0.7, codec="lz4", **JSON),
    *both_ways("zstd", 0.7, 0.7, codec="zstd", **JSON),
    *both_ways("tls", 0.7, 0.7, has_tls=True, **JSON),
    *both_ways("defaults", 0.5, 0.5, has_defaults=True, **JSON),
    Workload("group", "consume", has_group=True),
    Workload("share", "share", records=1_000_000, has_group=True, target=1),
    Workload("steady", "steady", records=30_000, rate=10_000, target=0.5),
    Workload("acknowledgement", "latency", records=3_000, partitions=1),
    Workload("end-to-end", "end-to-end", records=3_000, partitions=1, rate=1_000),
    Workload("first-produce", "first-produce", records=1, has_defaults=True),
    Workload("first-consume", "first-consume", records=1, has_defaults=True),
    Workload("idle", "idle", records=1, has_defaults=True, has_group=True),
    *both_ways("1000-partitions", 0.5, 0.5, records=1_000_000, partitions=1_000, nodes=3, is_keyed=True),
]
