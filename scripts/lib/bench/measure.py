"""What the benchmarks share: timing, reading /proc, and containers that are removed afterwards."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from pathlib import Path

BINARY = str(Path(os.environ.get("MCPSIDECAR_BINARY", "build/mcpsidecar")).resolve())
PEER_PROGRAMS = Path("build/venv-peer/bin").absolute()
LABEL = "--label=mcpsidecar.bench"
# It starts no container, so it is a floor for the rest.
BUBBLEWRAP = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/tmp"]
Work = Callable[[], object]


def call(*command: str, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout.strip()


def image_for(folder: Path, spec: str, name: str = "sandbox_spec.toml") -> str:
    """Writes the spec, and builds its image."""
    (folder / name).write_text(spec)
    return call(BINARY, "image", "build", name, folder=folder)


def seconds_of(work: Work) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def median_seconds(work: Work, rounds: int, before: Work = lambda: None) -> float:
    return medians({"": work}, rounds, before)[""]


def medians(works: Mapping[str, Work], rounds: int, before: Work = lambda: None) -> dict[str, float]:
    """The seconds that each takes, in interleaved rounds. `before` is not timed."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            before()
            times[name].append(seconds_of(work))
    return {name: statistics.median(each) for name, each in times.items()}


def show(times: Mapping[str, float]) -> None:
    """Prints each time beside the first."""
    baseline = next(iter(times.values()))
    for name, seconds in times.items():
        ratio = f"{seconds / baseline:.2f} x" if seconds > baseline / 2 else f"1/{baseline / seconds:.1f}"
        print(f"{name:<52} {seconds * 1000:9.2f} ms {ratio:>8}")
    print(flush=True)


def tree_of(pid: int) -> list[int]:
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [pid, *(each for child in children for each in tree_of(child))]


def megabytes(pid: int, key: str) -> float:
    """`key` is one of /proc/PID/status, such as VmHWM, or Pss, which counts a shared page once."""
    text = Path(f"/proc/{pid}/{'status' if key.startswith('Vm') else 'smaps_rollup'}").read_text()
    return int(re.findall(rf"^{key}:\s*(\d+)", text, re.MULTILINE)[0]) * 1024 / 1e6


def count_of(pid: int, what: str) -> int:
    """`what` is "fd" for descriptors, or "task" for threads."""
    return len(os.listdir(f"/proc/{pid}/{what}"))


@contextmanager
def internal_network() -> Generator[str]:
    name = f"mcpsidecar-bench-{os.getpid()}"
    call("docker", "network", "create", "--internal", LABEL, name)
    try:
        yield name
    finally:
        call("docker", "network", "rm", name)


@contextmanager
def container(*arguments: str) -> Generator[str]:
    started = call("docker", "run", "--detach", LABEL, "--dns=127.0.0.1", *arguments)
    try:
        yield started
    finally:
        call("docker", "rm", "--force", started)


def await_log(started: str, text: str) -> None:
    while text not in (log := call("sh", "-c", 'docker logs "$0" 2>&1', started)):
        assert call("docker", "inspect", "--format={{.State.Running}}", started) == "true", log
        time.sleep(0.2)
