"""Builds the drivers, and says how each is started and what it can do."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .workloads import Workload

PEERS_FOLDER: Path = Path(__file__).resolve().parents[1]
ROOT: Path = PEERS_FOLDER.parents[1]
BUILD: Path = Path(os.environ.get("PEER_BUILD", f"{tempfile.gettempdir()}/peers-target"))
CLUSTER: Path = ROOT / "scripts" / "kafka-cluster"
# None of these changes how records are handled, so this stands for the default build.
FEATURES: str = "tls,tokio,io-uring"
JAVA_FLAGS: list[str] = os.environ.get("PEER_JAVA", "-XX:+UseParallelGC -Xms256m -Xmx256m").split()
PEERS: list[str] = ["librdkafka", "rdkafka", "franz-go", "java", "partitionline", "kacrab", "krafka", "barnabas"]
# kloop's other ways of being driven or built. The hosts are measured only when they are named.
HANDLES: list[str] = ["kloop-tokio", "kloop-tokio-each"]
HOSTS: list[str] = ["kloop-shared", "kloop-uring"]
VARIANTS: list[str] = [*HANDLES, *HOSTS, "kloop-zstd-c"]
ALL: list[str] = ["kloop", *VARIANTS, "floor", *PEERS]


def call(*command: object, cwd: Path = ROOT) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout.strip()


def build() -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    for name, features in [("kloop", FEATURES), ("kloop-zstd-c", f"{FEATURES},zstd-c")]:
        call("cargo", "build", "--quiet", "--profile", "bench", "--features", features, "--example", "perf")
        shutil.copy(ROOT / "target" / "release" / "examples" / "perf", BUILD / name)
    call("cargo", "build", "--quiet", "--release", "--locked", "--target-dir", BUILD, cwd=PEERS_FOLDER / "rust")
    call("go", "build", "-o", f"{BUILD}/go/", "./...", cwd=PEERS_FOLDER / "franz-go")
    call("javac", "-proc:none", "-cp", call(CLUSTER, "classpath"), "-d", BUILD / "java", *PEERS_FOLDER.glob("java/*.java"))


def command(name: str) -> list[str]:
    """A name that is not known is the path of a driver."""
    if name == "java":
        classpath = f"{BUILD}/java:{call(CLUSTER, 'classpath')}"
        return ["java", *JAVA_FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath, "Driver"]
    if name in HANDLES + HOSTS:
        return [f"{BUILD}/kloop", name.removeprefix("kloop-")]
    if name == "franz-go":
        return [f"{BUILD}/go/peers"]
    if name in ALL:
        return [f"{BUILD}/{name}" if name.startswith("kloop") else f"{BUILD}/release/{name}"]
    return [name]


def takes_part(name: str, workload: Workload) -> bool:
    if name == "floor":
        return workload.nodes == 1 and not workload.has_group and not workload.has_defaults
    if name == "kloop-zstd-c":
        return workload.codec == "zstd"
    if name == "kloop-tokio-each":
        return workload.mode in ("produce", "steady")
    if name in VARIANTS:
        return workload.mode in ("produce", "consume", "steady")
    if workload.mode == "share":
        return name in ("franz-go", "java") or name not in PEERS
    if name == "barnabas":
        return not (workload.is_json and workload.mode == "produce")  # it cannot send headers
    return (name, workload.codec) != ("partitionline", "zstd")
