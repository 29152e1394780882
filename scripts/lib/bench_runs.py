"""Times runs of the repository's spec. Every figure is the median of interleaved rounds, with the images built."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = "build/mcpsidecar"
ROUNDS = 5


def seconds_of(command: list[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.monotonic() - start


def main(base: Path) -> None:
    image = subprocess.check_output([BINARY, "image", "build"], text=True).strip()
    commands = {
        "bare docker run": ["docker", "run", "--rm", "--label=mcpsidecar.bench", "--network=none", image, "true"],
        "--test-sandbox": [BINARY, "--test-sandbox", f"--base-directory={base}/probes"],
        "run --demo -- true": [BINARY, "run", "--demo", f"--base-directory={base}/runs", "--", "true"],
    }
    rounds = [{name: seconds_of(command) for name, command in commands.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in commands}
    checks = base.glob("runs/runs/*/containment.json")
    medians["the workload's check"] = statistics.median(
        json.loads(path.read_text())["workload"]["duration_us"] / 1e6 for path in checks
    )
    for name, seconds in medians.items():
        print(f"{name:<22} {seconds * 1000:8.1f} ms {seconds / medians['bare docker run']:8.3f} x bare")


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder))
