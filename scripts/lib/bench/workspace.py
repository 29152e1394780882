"""Copies a workspace of 50,000 files and 500 MB in and compares it, beside `cp -a`. Then one large file, for memory."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import BINARY

ROUNDS, FILES, FILE_SIZE = 5, 50_000, 10_000


def measure(command: list[str | Path], folder: Path) -> tuple[float, float, str]:
    """Seconds, the process's own peak of memory in MB, and its stderr."""
    os.sync()
    peak = 0.0
    start = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(found[1]) / 1000
            time.sleep(0.01)
        seconds = time.monotonic() - start
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return seconds, peak, errors


def main(top: Path) -> None:
    for name in ("empty", "tree", "large"):
        (top / name).mkdir()
    for number in range(FILES):
        file = top / "tree" / str(number // 2500) / str(number // 50) / f"{number}.dat"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.urandom(FILE_SIZE))
    run: list[str | Path] = [BINARY, "run", f"--base-directory={top}/records", "--"]
    measure([*run, "true"], top / "empty")

    rounds: list[tuple[float, float, float, float]] = []
    for _ in range(ROUNDS):
        copy = measure(["cp", "-a", "tree", "copy"], top)[0]
        shutil.rmtree(top / "copy")
        seconds, peak, errors = measure([*run, "sh", "-c", "echo more >>0/0/0.dat"], top / "tree")
        assert "1 change\n" in errors, errors
        rounds.append((copy, seconds, measure([*run, "true"], top / "empty")[0], peak))
    copy, whole, empty, peak = (statistics.median(each) for each in zip(*rounds, strict=True))
    print(
        f"cp -a {copy:.2f} s   whole run {whole:.2f} s ({whole / copy:.2f} x)   less an empty run {whole - empty:.2f} s ({(whole - empty) / copy:.2f} x)   peak {peak:.0f} MB"
    )

    for megabytes in (10, 1000):
        with (top / "large/file").open("wb") as file:
            file.writelines(os.urandom(1_000_000) for _ in range(megabytes))
        peak = measure([*run, "sh", "-c", "echo more >>file"], top / "large")[1]
        print(f"one changed file of {megabytes} MB: peak {peak:.0f} MB")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
