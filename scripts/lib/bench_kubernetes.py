"""`serve --engine kubernetes` beside kubectl, on the cluster of scripts/cluster. Then what each session costs a replica."""

import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

BINARY = os.environ.get("MCPSIDECAR_BINARY", "build/mcpsidecar")
SESSIONS = 20
# The tests know how to give that cluster its images and manifests.
SETTINGS = "import cluster, json; print(json.dumps(cluster.server_settings()))"


def median_ms(work: Callable[[], object], rounds: int, before: Callable[[], object] = lambda: None) -> float:
    times: list[float] = []
    for _ in range(rounds):
        before()
        start = time.monotonic()
        work()
        times.append(time.monotonic() - start)
    return statistics.median(times) * 1000


def kubectl(*arguments: str) -> None:
    subprocess.run(["kubectl", *arguments], check=True, stdin=subprocess.DEVNULL, capture_output=True)


def megabytes(pid: int) -> float:
    """The proportional set size of a process and of all under it."""
    own = int(re.findall(r"^Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)[0]) * 1024 / 1e6
    return own + sum(
        megabytes(int(child))
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    )


def main(port: int, pid: int) -> None:
    def ask(method: str, path: str, body: object = None) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path, None if body is None else json.dumps(body))
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return response.read().decode()

    def echo(session: str) -> None:
        assert json.loads(ask("POST", f"/sessions/{session}/exec", {"command": ["echo", "hi"]}))["stdout"] == "hi\n"

    def first_output(**terms: Any) -> str:  # noqa: ANN401
        session = json.loads(ask("POST", "/sessions", terms | {"labels": {"for": "bench"}}))["id"]
        echo(session)
        return session

    def settle() -> None:
        while "mcpsidecar_pool_ready 1" not in ask("GET", "/metrics"):
            time.sleep(0.2)
        time.sleep(1)

    image = ["--image=python:3.12-slim", "--restart=Never"]
    session = first_output()
    kubectl("run", "plain", *image, "--command", "--", "sleep", "600")
    kubectl("wait", "--for=condition=Ready", "pod/plain")
    settle()
    execs = median_ms(lambda: echo(session), 200), median_ms(lambda: kubectl("exec", "plain", "--", "echo", "hi"), 20)
    run = median_ms(
        lambda: kubectl("run", f"once-{time.monotonic_ns()}", *image, "--attach", "--command", "--", "echo", "hi"),
        5,
        settle,
    )
    rows = {
        "exec": execs,
        "create to first output, pooled": (median_ms(first_output, 5, settle), run),
        "create to first output, a new pod": (median_ms(lambda: first_output(memory="64m"), 5, settle), run),
    }
    for name, (ours, theirs) in rows.items():
        print(f"{name:<34} serve {ours:7.1f} ms   kubectl {theirs:6.0f} ms   {ours / theirs:.3f} x")

    ask("DELETE", "/sessions?label=for=bench")
    settle()
    before = megabytes(pid)
    with ThreadPoolExecutor(SESSIONS) as pool:
        # Small, so that their requests fit a node with two cores.
        small = partial(first_output, memory="64m", cpus=0.2)
        took = median_ms(lambda: [each.result() for each in [pool.submit(small) for _ in range(SESSIONS)]], 1)
    print(
        f"{SESSIONS} sessions at once: {took / 1000:.0f} s; the server and its kubectls go from {before:.0f} MB to {megabytes(pid):.0f} MB"
    )


settings = json.loads(subprocess.check_output([sys.executable, "-B", "-c", SETTINGS], cwd="tests/e2e"))
with tempfile.TemporaryDirectory() as folder:
    command = [BINARY, "serve", "--port=0", "--env-file=/dev/null", f"--audit-log={folder}/audit.jsonl"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | settings | {"POOL_SIZE": "1"}
    ) as server:
        try:
            assert server.stderr
            main(next(int(line.rsplit(":")[-1]) for line in server.stderr if "serving at" in line), server.pid)
        finally:
            server.terminate()
            server.communicate()
