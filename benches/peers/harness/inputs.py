"""The keys and values that every driver sends. They are seeded, so each run has the same."""
import functools
import json
import random
from pathlib import Path

from .workloads import Workload

WORDS: list[str] = "amber basalt cedar delta ember fjord garnet harbor indigo juniper kelp lagoon maple nickel onyx pine".split()


def keys() -> list[str]:
    chance = random.Random(1)
    return [f"user-{chance.getrandbits(44):011x}" for _ in range(1 << 16)]


@functools.cache
def values() -> list[str]:
    chance = random.Random(2)

    def order(number: int) -> dict[str, object]:
        items = [{"sku": f"{chance.choice(WORDS)}-{chance.randrange(1000)}", "count": chance.randint(1, 9)}
                 for _ in range(chance.randint(1, 4))]
        return {"id": f"{chance.getrandbits(64):016x}", "at": 1_700_000_000_000 + 37 * number + chance.randrange(37),
                "status": chance.choice(["placed", "paid", "shipped", "returned"]), "total": round(chance.uniform(1, 900), 2),
                "items": items, "note": " ".join(chance.choices(WORDS, k=chance.randint(0, 12)))}

    return [json.dumps(order(number), separators=(",", ":")) for number in range(1 << 15)]


def write(folder: Path) -> None:
    (folder / "keys").write_text("\n".join(keys()) + "\n")
    (folder / "values").write_text("\n".join(values()) + "\n")


def checksum(workload: Workload) -> int:
    """The sum of each value's length and first byte."""
    if not workload.is_json:
        return workload.records * (workload.size + ord("a"))
    sums = [len(value) + ord(value[0]) for value in values()]
    laps, rest = divmod(workload.records, len(sums))
    return laps * sum(sums) + sum(sums[:rest])
