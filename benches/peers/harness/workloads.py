"""What is measured."""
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
    slice: int = 0  # how many records are timed before the next driver has its turn


def both_ways(name: str, shape: Workload) -> list[Workload]:
    return [replace(shape, name=f"{mode}-{name}", mode=mode) for mode in ("produce", "consume")]


PLAIN: Workload = Workload("", "")
JSON: Workload = replace(PLAIN, records=500_000, is_keyed=True, is_json=True)
WORKLOADS: list[Workload] = [
    *both_ways("100B", PLAIN),
    *both_ways("keyed", replace(PLAIN, is_keyed=True)),
    *both_ways("10KiB", replace(PLAIN, records=30_000, size=10_240)),
    *both_ways("json", JSON),
    *both_ways("lz4", replace(JSON, codec="lz4")),
    *both_ways("zstd", replace(JSON, codec="zstd")),
    *both_ways("tls", replace(JSON, has_tls=True)),
    *both_ways("defaults", replace(JSON, has_defaults=True)),
    Workload("group", "consume", has_group=True),
    Workload("share", "share", records=1_000_000, has_group=True),
    Workload("steady", "steady", records=30_000, rate=10_000),
    Workload("acknowledgement", "latency", records=10_000, partitions=1, slice=250),
    Workload("end-to-end", "end-to-end", records=6_000, partitions=1, rate=1_000, slice=250),
    Workload("first-produce", "first-produce", records=1, has_defaults=True),
    Workload("first-consume", "first-consume", records=1, has_defaults=True),
    Workload("idle", "idle", records=1, has_defaults=True, has_group=True),
    *both_ways("1000-partitions", replace(PLAIN, records=1_000_000, partitions=1_000, nodes=3, is_keyed=True)),
]
