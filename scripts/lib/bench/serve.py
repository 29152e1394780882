"""A session's commands and interpreter, beside the docker CLI, llm-sandbox, bubblewrap and a Jupyter kernel."""

import json
from functools import partial

from measure import BUBBLEWRAP, LABEL, PEER_PROGRAMS, call, container, median_seconds, medians, show
from serving import Client, serving

LLM_SANDBOX = """
import json, statistics, sys, time
from llm_sandbox import SandboxSession
starts, execs = [], []
for _ in range(5):
    started = time.monotonic()
    settings = {"network_mode": "none", "labels": ["mcpsidecar.bench"], "init": True, "command": ["sleep", "600"]}
    with SandboxSession(image=sys.argv[1], keep_template=True, skip_environment_setup=True, runtime_configs=settings, workdir="/tmp") as session:
        assert session.execute_command("echo hi").stdout == "hi\\n"
        starts.append(time.monotonic() - started)
        for _ in range(6):
            started = time.monotonic()
            assert session.execute_command("echo hi").stdout == "hi\\n"
            execs.append(time.monotonic() - started)
print(json.dumps([statistics.median(starts), statistics.median(execs)]))
"""
JUPYTER = """
import statistics, time
from jupyter_client.manager import start_new_kernel
kernel, client = start_new_kernel()
times = []
for _ in range(300):
    seen, started = [], time.monotonic()
    client.execute_interactive("1+1", output_hook=seen.append)
    times.append(time.monotonic() - started)
    assert any(message["content"].get("data") == {"text/plain": "2"} for message in seen)
kernel.shutdown_kernel(now=True)
print(statistics.median(times))
"""


def commands(client: Client) -> None:
    session = client.create()
    image = session["image_id"]
    with container("--network=none", image, "sleep", "600") as plain:
        client.await_pool()
        execs = {
            "docker exec": median_seconds(partial(call, "docker", "exec", plain, "echo", "hi"), 30),
            "a session's exec": median_seconds(partial(client.echo, session["id"]), 300),
        }
    starts = medians(
        {
            "docker run": partial(call, "docker", "run", "--rm", LABEL, "--network=none", image, "echo", "hi"),
            "a pooled session, to its first output": client.first_output,
            "bubblewrap": partial(call, *BUBBLEWRAP, "echo", "hi"),
        },
        9,
        client.settle,
    )
    starts["llm-sandbox"], execs["llm-sandbox"] = json.loads(call(f"{PEER_PROGRAMS}/python", "-c", LLM_SANDBOX, image))
    execs["bubblewrap"] = median_seconds(partial(call, *BUBBLEWRAP, "echo", "hi"), 100)
    show(execs)
    show(starts)


def interpreter(client: Client) -> None:
    arguments = {"code": "1+1", "stateful": True, "container_id": client.create(image="data")["id"]}
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "run_code", "arguments": arguments},
    }

    def run_code() -> None:
        client.connection.request("POST", "/mcp", json.dumps(message).encode(), {"Content-Type": "application/json"})
        result = json.load(client.connection.getresponse())["result"]
        assert result["content"][0]["text"] == "2\n", result

    run_code()
    client.await_pool()
    show(
        {
            "a local Jupyter kernel": float(call(f"{PEER_PROGRAMS}/python", "-c", JUPYTER)),
            "a stateful run_code": median_seconds(run_code, 300),
        }
    )


with serving() as main_client:
    commands(main_client)
    interpreter(main_client)
