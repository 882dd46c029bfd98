"""Builds the drivers, and says how each is started and what it can do."""
import os
import subprocess
import tempfile
from pathlib import Path

from .workloads import Workload

PEERS_FOLDER: Path = Path(__file__).resolve().parents[1]
ROOT: Path = PEERS_FOLDER.parents[1]
BUILD: Path = Path(os.environ.get("PEER_BUILD", f"{tempfile.gettempdir()}/peers-target"))
CLUSTER: Path = ROOT / "scripts" / "kafka-cluster"
PERF: Path = ROOT / "target" / "release" / "examples" / "perf"
FEATURES: str = "cli,tokio,io-uring,zstd-c"
JAVA_FLAGS: list[str] = os.environ.get("PEER_JAVA", "-XX:+UseParallelGC -Xms256m -Xmx256m").split()
PEERS: list[str] = ["librdkafka", "rdkafka", "franz-go", "java", "partitionline", "kacrab", "krafka"]
# kloop's other ways of being driven.
VARIANTS: list[str] = ["kloop-tokio", "kloop-shared", "kloop-uring"]
ALL: list[str] = ["kloop", *VARIANTS, "floor", *PEERS]


def call(*command: object, cwd: Path = ROOT) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout.strip()


def build() -> None:
    call("cargo", "build", "--quiet", "--release", "--features", FEATURES, "--example", "perf")
    call("cargo", "build", "--quiet", "--release", "--locked", "--target-dir", BUILD, cwd=PEERS_FOLDER / "rust")
    call("go", "build", "-o", f"{BUILD}/go/", "./...", cwd=PEERS_FOLDER / "franz-go")
    call("javac", "-proc:none", "-cp", call(CLUSTER, "classpath"), "-d", BUILD / "java", *PEERS_FOLDER.glob("java/*.java"))


def command(name: str) -> list[str]:
    """A name that is not known is the path of a driver."""
    if name == "java":
        classpath = f"{BUILD}/java:{call(CLUSTER, 'classpath')}"
        return ["java", *JAVA_FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath, "Driver"]
    if name in VARIANTS:
        return [str(PERF), name.removeprefix("kloop-")]
    special = {"kloop": [str(PERF)], "franz-go": [f"{BUILD}/go/peers"]}
    return special.get(name, [f"{BUILD}/release/{name}" if name in ALL else name])


def takes_part(name: str, workload: Workload) -> bool:
    if name == "floor":
        is_bare = workload.nodes == 1 and not workload.has_group and not workload.has_defaults
        return is_bare and workload.mode in ("produce", "consume", "latency")
    if name == "kloop-tokio":
        return workload.mode in ("produce", "consume")
    if name in VARIANTS:
        return workload.mode in ("produce", "consume", "steady")
    if workload.mode == "share":
        return name in ("franz-go", "java") or name not in PEERS
    return (name, workload.codec) != ("partitionline", "zstd")
