"""Takes each driver through one round of a workload, and checks what it did."""
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from . import cluster, inputs
from .process import Failure, Result, drive, launch
from .workloads import Workload

# A row of the report, a driver, and its figures or why it has none.
Sample = tuple[str, str, Result | str]
JOIN_S: int = 15
IDLE_S: int = 60
START_DELAY_NS: int = 500_000_000
TURN_MARGIN_MS: int = 10


def check_stored(topic: str, workload: Workload, sent: int) -> None:
    stored = cluster.records_in(topic, workload.partitions)
    if stored != sent:
        raise Failure(f"the topic has {stored} records, not {sent}")


def write(driver: str, workload: Workload) -> Result:
    with cluster.fresh_topic(workload.partitions, with_warmup=driver == "java") as topic:
        result = drive(driver, "produce", workload, topic)
        check_stored(topic, workload, workload.records)
        return result | {"log_bytes": cluster.bytes_in(topic)}


def read(driver: str, workload: Workload, topic: str) -> Result:
    result = drive(driver, workload.mode.removeprefix("first-"), workload, topic)
    if result.get("checksum") not in (None, inputs.checksum(workload)):
        raise Failure("wrong checksum")
    return result


@contextlib.contextmanager
def filled_topic(workload: Workload) -> Iterator[str]:
    """All consumers read the same log, which the librdkafka driver writes."""
    plain = replace(workload, has_defaults=False, has_tls=False, has_group=False)
    with cluster.fresh_topic(workload.partitions) as topic:
        drive("librdkafka", "produce", plain, topic)
        drive("franz-go", "consume", plain, topic)  # the first read of new pages is slower
        yield topic


@contextlib.contextmanager
def exact_timers() -> Iterator[None]:
    """Children inherit this. Without it, each sleep of theirs may run 50 us over."""
    slack = Path("/proc/self/timerslack_ns")
    slack.write_text("1")
    try:
        yield
    finally:
        slack.write_text("0")


def steady(driver: str, workload: Workload) -> dict[str, Result]:
    with (cluster.fresh_topic(workload.partitions, with_warmup=driver == "java") as topic, exact_timers(),
          launch(driver, "paced", workload, topic) as producer, launch(driver, "follow", workload, topic) as consumer):
        producer.line()
        consumer.line()
        start = time.time_ns() + START_DELAY_NS
        producer.go_on(start)
        consumer.go_on(start)
        sent = producer.result(workload.records)
        seen = consumer.result(workload.records)
    seen.pop("times_us", None)
    return {"produce-steady": sent, "consume-steady": seen}


def acknowledgement(names: list[str], workload: Workload) -> Iterator[Sample]:
    """All drivers run side by side and take turns in short slices, so that they meet the same noise."""
    with contextlib.ExitStack() as stack:
        topics, runs = {}, {}
        for name in names:
            topics[name] = stack.enter_context(cluster.fresh_topic(workload.partitions, with_warmup=name == "java"))
            runs[name] = stack.enter_context(launch(name, "latency", workload, topics[name]))
            runs[name].await_output()
        for _ in range(workload.records // workload.slice):
            for name, run in list(runs.items()):
                try:
                    run.take_turn()
                except Failure as failure:
                    del runs[name]
                    yield workload.name, name, str(failure)

        def outcome(name: str) -> dict[str, Result]:
            result = runs[name].result(workload.records)
            check_stored(topics[name], workload, 2 * workload.records)  # an untimed half comes first
            return {workload.name: result}

        yield from each(list(runs), outcome, workload)


def end_to_end(names: list[str], workload: Workload) -> Iterator[Sample]:
    """Like `acknowledgement`, but the turns go by the clock. A record is due in each millisecond of a turn."""
    turn_ms = workload.slice + TURN_MARGIN_MS
    gap_ms = turn_ms * len(names) - workload.slice
    with contextlib.ExitStack() as stack:
        stack.enter_context(exact_timers())
        runs = {}
        for name in names:
            topic = stack.enter_context(cluster.fresh_topic(workload.partitions, with_warmup=name == "java"))
            runs[name] = [stack.enter_context(launch(name, mode, workload, topic, gap_ms)) for mode in ("follow", "paced")]
            for run in runs[name]:
                run.line()
        start = time.time_ns() + START_DELAY_NS
        for place, name in enumerate(names):
            for run in runs[name]:
                run.go_on(start + place * turn_ms * 1_000_000)
        # Reading one driver's result must not disturb the next one's last turn.
        runs[names[-1]][0].await_output()
        yield from each(names, lambda name: {workload.name: runs[name][0].result(workload.records)}, workload)


def idle(names: list[str], workload: Workload) -> Iterator[Sample]:
    """They wait side by side, each in a group of its own. A record at the end shows that each was listening."""
    with cluster.fresh_topic(workload.partitions) as topic, contextlib.ExitStack() as stack:
        runs = {name: stack.enter_context(launch(name, "consume", workload, topic)) for name in names}
        time.sleep(JOIN_S)
        before = {name: run.cpu_s() for name, run in runs.items()}
        time.sleep(IDLE_S)
        spent = {name: run.cpu_s() - before[name] for name, run in runs.items()}
        drive("librdkafka", "produce", workload, topic)
        yield from each(names, lambda name: {workload.name: runs[name].result(1) | {"cpu_s": spent[name]}}, workload)


def each(names: list[str], measure: Callable[[str], dict[str, Result]], workload: Workload) -> Iterator[Sample]:
    for name in names:
        try:
            yield from ((row, name, result) for row, result in measure(name).items())
        except Failure as failure:
            yield workload.name, name, str(failure)


def one_round(names: list[str], workload: Workload) -> Iterator[Sample]:
    if workload.mode == "idle":
        yield from idle(names, workload)
    elif workload.mode == "latency":
        yield from acknowledgement(names, workload)
    elif workload.mode == "end-to-end":
        yield from end_to_end(names, workload)
    elif workload.mode == "steady":
        yield from each(names, lambda name: steady(name, workload), workload)
    elif workload.mode in ("produce", "first-produce"):
        yield from each(names, lambda name: {workload.name: write(name, workload)}, workload)
    else:
        with filled_topic(workload) as topic:
            yield from each(names, lambda name: {workload.name: read(name, workload, topic)}, workload)
