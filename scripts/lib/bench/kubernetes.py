"""`serve --engine kubernetes` beside kubectl, on the cluster of scripts/cluster. Then what each session costs a replica."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measure import call, median_seconds, megabytes, seconds_of, show, tree_of
from serving import Client, serving

SESSIONS = 20
# The tests know how to give that cluster its images and manifests.
SETTINGS = "import cluster, json; print(json.dumps(cluster.server_settings()))"


def main(client: Client) -> None:
    def memory() -> float:
        return sum(megabytes(pid, "Pss") for pid in tree_of(client.server_pid))

    def run_once() -> None:
        call("kubectl", "run", f"once-{time.monotonic_ns()}", *image, "--attach", "--command", "--", "echo", "hi")

    image = ["--image=python:3.12-slim", "--restart=Never"]
    refill = partial(client.await_pool, 1)
    session = client.first_output()
    call("kubectl", "run", "plain", *image, "--command", "--", "sleep", "600")
    call("kubectl", "wait", "--for=condition=Ready", "pod/plain")
    refill()
    show(
        {
            "kubectl exec": median_seconds(partial(call, "kubectl", "exec", "plain", "--", "echo", "hi"), 20),
            "a session's exec": median_seconds(partial(client.echo, session), 200),
        }
    )
    show(
        {
            "kubectl run": median_seconds(run_once, 5, refill),
            "a pooled session, to its first output": median_seconds(client.first_output, 5, refill),
            "a session with a new pod": median_seconds(partial(client.first_output, memory="64m"), 5, refill),
        }
    )

    client.settle(1)
    before = memory()
    with ThreadPoolExecutor(SESSIONS) as pool:
        # Small, so that their requests fit a node with two cores.
        starts = (pool.submit(client.another().first_output, memory="64m", cpus=0.2) for _ in range(SESSIONS))
        took = seconds_of(lambda: [each.result() for each in list(starts)])
    print(
        f"{SESSIONS} sessions at once: {took:.0f} s; the server and its kubectls go from {before:.0f} MB to {memory():.0f} MB"
    )


settings = json.loads(call(sys.executable, "-B", "-c", SETTINGS, folder=Path("tests/e2e")))
with serving(**settings, POOL_SIZE="1") as main_client:
    main(main_client)
