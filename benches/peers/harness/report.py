"""Turns samples into Markdown tables of medians."""
import statistics
from collections.abc import Callable

from . import tails
from .drivers import ALL, PEERS, VARIANTS
from .measure import Sample
from .process import Result
from .workloads import WORKLOADS

Figure = Callable[[Result], float]
CPU_ROWS: list[str] = []
for _workload in WORKLOADS:
    if _workload.mode in ("produce", "consume", "share"):
        CPU_ROWS.append(_workload.name)
    elif _workload.mode == "steady":
        CPU_ROWS += ["produce-steady", "consume-steady"]
PERCENTILES: dict[str, float] = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999}
WAITS: list[tuple[str, str, Figure]] = [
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
    return medians(samples, row, cpu_ns)


def spread(samples: list[Sample], row: str, peer: str | None) -> str:
    """The least and the greatest ratio to the peer within one round."""
    ours, theirs = ([cpu_ns(result) for *which, result in samples if which == [row, driver] and not isinstance(result, str)]
                    for driver in ("kloop", peer))
    ratios = [one / other for one, other in zip(ours, theirs)]
    return f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else ""


def cpu_table(samples: list[Sample], names: list[str]) -> str:
    names = [name for name in names if name not in VARIANTS]
    rows = []
    for row in CPU_ROWS:
        if figures := {name: cost for name, cost in costs(samples, row).items() if name in names}:
            peer = best_peer(figures)
            ratios = [shown(ratio(figures, peer), ".2f"), spread(samples, row, peer), shown(ratio(figures, "floor"), ".2f")]
            rows.append([row, *cells(figures, names), *ratios])
    return table(["CPU ns for each record", *names, "kloop ÷ best peer", "Range", "kloop ÷ floor"], rows)


def variants_table(samples: list[Sample], names: list[str]) -> str:
    names = [name for name in names if name in VARIANTS]
    rows = []
    for row in CPU_ROWS:
        figures = costs(samples, row)
        if "kloop" in figures and any(name in figures for name in names):
            rows.append([row, *(f"{figures[name] / figures['kloop']:.2f}" if name in figures else "" for name in names)])
    return table(["CPU as a multiple of kloop's", *names], rows)


def tails_table(samples: list[Sample], names: list[str]) -> str:
    names = [name for name in names if name not in VARIANTS]
    rows = []
    for workload in (workload for workload in WORKLOADS if workload.slice):
        turns = tails.turns_of(samples, workload)
        for label, share in PERCENTILES.items() if turns else ():
            figures = {name: tails.percentile(times, share) for name, times in turns.items()}
            peer = best_peer(figures)
            interval = "{:.2f} to {:.2f}".format(*tails.interval(turns["kloop"], turns[peer], share)) if peer and "kloop" in turns else ""
            rows.append([f"{workload.name}, {label}", *cells(figures, names), shown(ratio(figures, peer), ".2f"), interval])
    return table(["Microseconds", *names, "kloop ÷ best peer", "95% interval"], rows)


def beside_the_best(figures: dict[str, float], pick: Callable[..., str]) -> list[str]:
    peer = best_peer(figures, pick)
    return [shown(figures.get("kloop")), f"{shown(figures[peer])}, {peer}" if peer else ""]


def rates_table(samples: list[Sample]) -> str:
    rows = []
    for row in CPU_ROWS:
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
    parts = [cpu_table(samples, names), variants_table(samples, names), rates_table(samples), sizes_table(samples, names),
             tails_table(samples, names), waits_table(samples, names), "".join(failures)]
    return "\n".join(filter(None, parts))
