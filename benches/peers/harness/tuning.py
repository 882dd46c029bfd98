"""Sizes that did better than a driver's own in sweeps. The environment overrides them."""
from .workloads import Workload

MIB: int = 1 << 20
SMALL_FETCH: int = 2_000_000


def sizes(driver: str, workload: Workload) -> dict[str, int]:
    if workload.partitions >= 100 and workload.mode == "produce":
        # These reserve each batch whole, so large ones would leave most partitions without any.
        return {"BATCH": 16_384} if driver in ("java", "kacrab") else {"BUFFER": 32 * MIB}
    has_large_records = workload.size > 1000
    chosen = {}
    if has_large_records:
        chosen["FETCH_BYTES"] = 2 * SMALL_FETCH
    elif driver not in ("kacrab", "krafka"):
        chosen["FETCH_BYTES"] = SMALL_FETCH
    if driver == "franz-go" or driver in ("librdkafka", "rdkafka") and has_large_records:
        chosen["BUFFER"] = 4 * MIB
    if driver == "partitionline" and has_large_records:
        chosen["BUFFER"] = 16 * MIB
    if driver.startswith("kloop"):
        chosen["CONNECTIONS"] = 2
    if driver.startswith("kloop") and has_large_records:
        chosen |= {"CONNECTIONS": 6, "BATCH": 1_000_000}
    if driver.startswith("kloop") and has_large_records and workload.mode == "produce":
        chosen["BUFFER"] = 8 * MIB
    return chosen
