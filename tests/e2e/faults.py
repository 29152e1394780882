"""What the fault tests share. FAULT_RUNS and FAULT_SEED choose how many rounds each test makes, and which."""

import os
import random
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest

# The calls are numbered by the first folder that each can make.
SHIM = """
    [ -n "$FAULT" ] || exec $DOCKER "$@"
    for ((n = 1; ; n++)); do mkdir "$FAULT_COUNT.$n" 2>/dev/null && break; done
    if ((n == FAULT_CALL)); then
      [[ $FAULT == hang* ]] && exec -a "hung-$FAULT_COUNT" sleep 600
      echo "Error response from daemon: an injected fault" >&2; exit 1
    fi
"""


def plan(faults):
    """A source of chance, and the number and the fault of each round. By default each fault has one."""
    seed, count = int(os.environ.get("FAULT_SEED", 1)), int(os.environ.get("FAULT_RUNS", len(faults)))
    print(f"FAULT_SEED={seed} FAULT_RUNS={count}")
    return random.Random(seed), [(number, list(faults)[number % len(faults)]) for number in range(count)]


def shim_variables(fault, call, counter):
    """With these, SHIM breaks the docker call of that number, if the fault is one of Docker's."""
    variables = {
        "FAULT": fault,
        "FAULT_CALL": str(call),
        "FAULT_COUNT": str(counter),
        "MCPSIDECAR_DOCKER_TIMEOUT": "8s",
    }
    return variables if "docker" in fault else {}


@contextmanager
def small_disk(folder, size="2m"):
    folder.mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "faults", folder]).returncode != 0:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill_disk(folder):
    with suppress(OSError), (folder / "filler").open("wb") as file:
        for _ in range(64):
            file.write(bytes(1 << 20))


def with_fault(work, moment, strike):
    """Calls `strike` that many seconds after `work` has begun, and waits for both."""
    timer = threading.Timer(moment, strike)
    timer.start()
    try:
        work()
    finally:
        timer.join()


def seconds_of(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def show_counts(outcomes):
    print(*(f"{times:4} {fault}: {outcome}" for (fault, outcome), times in sorted(outcomes.items())), sep="\n")
