"""Percentiles of the times that drivers took in turns, and how sure the ratio of two drivers' percentiles is."""
import random
from itertools import chain

from .measure import Sample
from .workloads import Workload

# Each driver's times, by turn. Turns at the same place ran within a few seconds of each other.
Turns = list[list[int]]
# A driver that has been idle starts its turn with cold caches.
SETTLING_RECORDS: int = 10
RESAMPLES: int = 400


def turns_of(samples: list[Sample], workload: Workload) -> dict[str, Turns]:
    turns: dict[str, Turns] = {}
    for row, driver, result in samples:
        if row == workload.name and not isinstance(result, str):
            times = result["times_us"]
            for start in range(0, len(times), workload.slice):
                turns.setdefault(driver, []).append(times[start + SETTLING_RECORDS:start + workload.slice])
    return turns


def percentile(turns: Turns, share: float) -> float:
    times = sorted(chain.from_iterable(turns))
    return times[int(len(times) * share)]


def interval(ours: Turns, theirs: Turns, share: float) -> tuple[float, float]:
    """The 95% confidence interval of the ratio. Slow records come in bursts, so it resamples whole turns."""
    chance = random.Random(1)
    pairs = list(zip(ours, theirs))
    ratios = []
    for _ in range(RESAMPLES):
        drawn = chance.choices(pairs, k=len(pairs))
        ratios.append(percentile([one for one, _ in drawn], share) / percentile([other for _, other in drawn], share))
    ratios.sort()
    return ratios[RESAMPLES // 40], ratios[-1 - RESAMPLES // 40]
