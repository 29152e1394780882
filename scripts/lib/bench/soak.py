"""Keeps one named sandbox and one `serve` under steady load for SOAK_MINUTES, and fails if a process of theirs grows."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measure import BINARY, await_log, call, container, count_of, image_for, internal_network, megabytes, tree_of
from serving import Client, serving

SECONDS = 60 * float(os.environ.get("SOAK_MINUTES", "60"))
SAMPLES = 120
SPEC = """
capabilities = ["network", "mcp_client"]
allowed_domains = ["site.bench.test"]
workspace.path = "."
limits.logs = "1g"
"""
SITE = ["python", "-u", "-m", "http.server", "--directory=/etc", "80"]
IN_NAMED = """
import json, os, sys, urllib.error, urllib.request
assert urllib.request.urlopen("http://site.bench.test/passwd").read()
try:
    sys.exit(urllib.request.urlopen("http://unlisted.bench.test/").status)
except urllib.error.HTTPError as error:
    assert error.code == 403
message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get_html_element_name", "arguments": {}}}
request = urllib.request.Request(os.environ["MCP_SIDECAR_URL"], json.dumps(message).encode(), {"Content-Type": "application/json"})
assert b"<table>" in urllib.request.urlopen(request).read()
open("round.txt", "w").write(sys.argv[1])
"""
# The host process keeps the end of Squid's log, up to 2 MiB, which the steady load would take an hour to fill.
FILL_PROXY_LOG = """
import contextlib, urllib.error, urllib.request
host = ("x" * 59 + ".") * 4 + "bench.test"
for _ in range((2 << 20) // len(host)):
    with contextlib.suppress(urllib.error.HTTPError):
        urllib.request.urlopen(f"http://{host}/")
"""
# What each may gain from the second quarter of the time to the last. The first quarter is for caches to fill.
GAUGES: dict[str, tuple[Callable[[int], float], float]] = {
    "MB": (partial(megabytes, key="VmRSS"), 1),
    "descriptors": (partial(count_of, what="fd"), 2),
    "threads": (partial(count_of, what="task"), 2),
}


def load_named(project: Path, number: int) -> None:
    call(BINARY, "exec", "soak", "--", "python", "-c", IN_NAMED, str(number), folder=project)
    if number % 50 == 0:
        assert f"+{number}" in call(BINARY, "runs", "diff", "soak", folder=project)


def load_serve(client: Client, session: str, number: int) -> None:
    path = f"/sessions/{session}"
    client.echo(session, str(number))
    client.open("PUT", path + "/files/round", content := os.urandom(100_000)).read()
    assert client.open("GET", path + "/files/round").read() == content
    assert client.post(path + "/interpreter", code=f"assert {number} >= 0")["outcome"] == "ok"
    command = client.post(path + "/commands", command="echo started")["id"]
    assert b"started" in client.open("GET", f"{path}/commands/{command}?wait=60").read()
    if number % 25 == 0:
        snapshot = client.post(path + "/snapshots")["id"]
        copy = f"/sessions/{client.first_output(snapshot=snapshot)}"
        for step in ("/pause", "/resume"):
            client.post(copy + step)
        assert client.open("GET", copy + "/files/round").read() == content
        for made in (copy, f"/snapshots/{snapshot}"):
            client.open("DELETE", made).read()


def repeat(load: Callable[[int], None], until: float) -> int:
    """Starts up to four rounds a second, and returns how many it made."""
    number = 0
    while (start := time.monotonic()) < until:
        load(number)
        number += 1
        time.sleep(max(0, start + 0.25 - time.monotonic()))
    return number


def processes_in(name: str) -> list[int]:
    return tree_of(int(call("docker", "inspect", "--format={{.State.Pid}}", name)))


def start_named(project: Path, stack: ExitStack) -> dict[str, int]:
    """Returns its processes by name."""
    call("git", "init", "--quiet", folder=project)
    network = stack.enter_context(internal_network())
    site = container(f"--network={network}", "--network-alias=site.bench.test", image_for(project, SPEC), *SITE)
    await_log(stack.enter_context(site), "Serving")
    flags = ["--name=soak", "--detach", f"--egress-network={network}", "--dns=127.0.0.1"]
    call(BINARY, "run", *flags, "--", "sleep", "infinity", folder=project)
    stack.callback(call, BINARY, "rm", "--force", "soak", folder=project)
    call(BINARY, "exec", "soak", "--", "python", "-c", FILL_PROXY_LOG, folder=project)
    (listed,) = json.loads(call(BINARY, "ps", "--json", folder=project))
    metadata = json.loads(Path(listed["run"], "run-metadata.json").read_text())
    workload, sidecar, squid = (
        processes_in(metadata[f"{role}container_name"]) for role in ("", "mcp_sidecar_", "gateway_")
    )
    link = call("pgrep", "--full", "--", f"--name={metadata['container_name']}")
    return {
        "named: the host process": int(call("ps", "--format=ppid=", link)),
        "named: the workload's supervisor": workload[0],
        "named: the sidecar": sidecar[1],
        "named: Squid's supervisor": squid[0],
        "named: Squid": squid[1],
    }


def is_flat(name: str, gauge: str, samples: list[float]) -> bool:
    quarters = [statistics.median(samples[n * SAMPLES // 4 : (n + 1) * SAMPLES // 4]) for n in range(4)]
    flat = quarters[3] <= quarters[1] + GAUGES[gauge][1]
    print(f"{name:<34} {gauge:<12}", *(f"{each:7.1f}" for each in quarters), "" if flat else "grows")
    return flat


def main(project: Path, stack: ExitStack) -> bool:
    processes = start_named(project, stack)
    client = stack.enter_context(serving())
    session = client.create(lifetime=SECONDS + 600)
    processes |= {"serve": client.server_pid, "serve: a supervisor": processes_in(session["container_name"])[0]}
    samples = {(name, gauge): list[float]() for name in processes for gauge in GAUGES}
    loads = {"named": partial(load_named, project), "serve": partial(load_serve, client, session["id"])}
    with ThreadPoolExecutor() as pool:
        rounds = {name: pool.submit(repeat, load, time.monotonic() + SECONDS) for name, load in loads.items()}
        for _ in range(SAMPLES):
            for (name, gauge), each in samples.items():
                each.append(GAUGES[gauge][0](processes[name]))
            time.sleep(SECONDS / SAMPLES)
            for ended in filter(lambda each: each.done(), rounds.values()):
                ended.result()
    print(
        *(f"{name}: {each.result()} rounds." for name, each in rounds.items()), "Medians of each quarter of the time:"
    )
    return all([is_flat(*key, each) for key, each in samples.items()])


with tempfile.TemporaryDirectory() as temporary, tempfile.TemporaryDirectory() as state, ExitStack() as started:
    os.environ["XDG_STATE_HOME"] = state
    sys.exit(not main(Path(temporary), started))
