"""Turns samples into Markdown tables of medians."""
import statistics
from collections.abc import Callable

from .drivers import ALL, PEERS, VARIANTS
from .measure import Sample
from .process import Result
from .workloads import WORKLOADS

Figure = Callable[[Result], float]
NEAR_THE_FLOOR: float = 1.2
TARGETS: dict[str, float | None] = {}
for _workload in WORKLOADS:
    if _workload.mode in ("produce", "consume", "share"):
        TARGETS[_workload.name] = _workload.target
    elif _workload.mode == "steady":
        TARGETS |= {"produce-steady": _workload.target, "consume-steady": _workload.target}
WAITS: list[tuple[str, str, Figure]] = [
    *((f"{row}, {label}, us", row, lambda result, field=field: result[field])
      for row in ("acknowledgement", "end-to-end")
      for label, field in (("p50", "p50_us"), ("p99", "p99_us"), ("p99.9", "p999_us"))),
    ("acknowledgement, CPU us", "acknowledgement", lambda result: cpu_ns(result) / 1e3),
    ("launch to first acknowledgement, ms", "first-produce", lambda result: result["since_launch_s"] * 1e3),
    ("launch to first record read, ms", "first-consume", lambda result: result["since_launch_s"] * 1e3),
    ("an idle minute in a group, CPU ms", "idle", lambda result: result["cpu_s"] * 1e3),
]


def cpu_ns(result: Result) -> float:
    return result["cpu_s"] / result["records"] * 1e9


def medians(samples: list[Sample], row: str, figure: Figure) -> dict[str, float]:
    figures: dict[str, list[float]] = {}
    for sampled_row, driver, result in samples:
        if sampled_row == row and not isinstance(result, str):
            figures.setdefault(driver, []).append(figure(result))
    return {driver: statistics.median(values) for driver, values in figures.items()}


def best_peer(figures: dict[str, float], pick: Callable[..., str] = min) -> str | None:
    return pick((peer for peer in PEERS if peer in figures), key=figures.get, default=None)


def ratio(figures: dict[str, float], other: str | None) -> float | None:
    return figures["kloop"] / figures[other] if "kloop" in figures and other in figures else None


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [heads, ["---"] + ["--:"] * (len(heads) - 1), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) if rows else ""


def shown(value: float | None, style: str = ",.0f") -> str:
    return "" if value is None else format(value, style)


def cells(figures: dict[str, float], names: list[str]) -> list[str]:
    """The least of the clients' figures is bold."""
    least = min((value for name, value in figures.items() if name != "floor"), default=None)
    return [f"**{shown(least)}**" if name in figures and figures[name] == least else shown(figures.get(name)) for name in names]


def costs(samples: list[Sample], row: str) -> dict[str, float]:
    """The floor gets its best round, so that noise cannot bring it nearer."""
    floors = [cpu_ns(result) for *which, result in samples if which == [row, "floor"] and not isinstance(result, str)]
    return medians(samples, row, cpu_ns) | ({"floor": min(floors)} if floors else {})


def cpu_table(samples: list[Sample], names: list[str]) -> str:
    rows = []
    for row, target in TARGETS.items():
        if figures := costs(samples, row):
            to_peer, to_floor, verdict = ratio(figures, best_peer(figures)), ratio(figures, "floor"), ""
            if target and to_peer:
                is_near = to_floor is not None and to_floor <= NEAR_THE_FLOOR
                holds = to_peer < target and is_near if row.endswith("10KiB") else to_peer <= target or is_near
                verdict = f"{target:.2f}, {'met' if holds else 'missed'}"
            rows.append([row, *cells(figures, names), shown(to_peer, ".2f"), shown(to_floor, ".2f"), verdict])
    return table(["CPU ns for each record", *names, "kloop ÷ best peer", "kloop ÷ floor", "Target"], rows)


def beside_the_best(figures: dict[str, float], pick: Callable[..., str]) -> list[str]:
    peer = best_peer(figures, pick)
    return [shown(figures.get("kloop")), f"{shown(figures[peer])}, {peer}" if peer else ""]


def rates_table(samples: list[Sample]) -> str:
    rows = []
    for row in TARGETS:
        if rates := medians(samples, row, lambda result: result["records"] / result["wall_s"] / 1e3):
            memory = medians(samples, row, lambda result: result["peak_rss_mb"])
            rows.append([row, *beside_the_best(rates, max), shown(rates.get("floor")), *beside_the_best(memory, min)])
    return table(["Workload", "Thousand records a second", "Best peer", "Floor", "Peak MiB", "Best peer"], rows)


def waits_table(samples: list[Sample], names: list[str]) -> str:
    names = [name for name in names if name not in VARIANTS]
    rows = [[label, *cells(figures, names)] for label, row, figure in WAITS if (figures := medians(samples, row, figure))]
    return table(["Time", *names], rows)


def sizes_table(samples: list[Sample], names: list[str]) -> str:
    names = [name for name in names if name in ("kloop", *PEERS)]
    sizes = {row: medians(samples, row, lambda result: result["log_bytes"] / result["records"])
             for row in ("produce-json", "produce-lz4", "produce-zstd")}
    return table(["Bytes stored for each record", *names],
                 [[row, *(shown(figures.get(name), ".1f") for name in names)] for row, figures in sizes.items() if figures])


def tables(samples: list[Sample]) -> str:
    seen = dict.fromkeys(driver for _, driver, _ in samples)
    names = [name for name in ALL if name in seen] + [name for name in seen if name not in ALL]
    failures = dict.fromkeys(f"- {driver} failed on {row}: {why}.\n" for row, driver, why in samples if isinstance(why, str))
    parts = [cpu_table(samples, names), rates_table(samples), sizes_table(samples, names), waits_table(samples, names), "".join(failures)]
    return "\n".join(filter(None, parts))
