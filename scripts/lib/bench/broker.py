"""The time that the broker adds to a model call, beside LiteLLM's proxy. The model is a stand-in that answers at once."""

import json
import os
import tempfile
from pathlib import Path

from measure import BINARY, LABEL, await_log, call, container, image_for, internal_network, show

MODEL_URL = "http://model.bench.test:8000/v1"
LITELLM = 'image.pip = ["litellm[proxy]==1.108.22"]'
SPEC = f"""
capabilities = ["network"]
[model]
base_url = "{MODEL_URL}"
key_from_host = "BENCH_KEY"
"""
MODEL = """
import json, socket, socketserver
reply = json.dumps({"id": "1", "object": "chat.completion", "created": 0, "model": "stand-in",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}}).encode()
class Model(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    def handle(self):
        for line in self.rfile:
            if line.lower().startswith(b"content-length:"):
                size = int(line[15:])
            if line == b"\\r\\n":
                assert len(self.rfile.read(size)) == size
                self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Type: application/json\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(reply), reply))
server = socketserver.ThreadingTCPServer(("", 8000), Model)
print("listening", flush=True)
server.serve_forever()
"""
# A request is a conversation whose messages are 2 KB of Python's own source, as a coding agent's are.
# Prints, for each size, the median seconds through each base URL.
CLIENT = """
import argparse, http.client, json, os, statistics, sys, time, urllib.parse
source = open(argparse.__file__).read() * 5
def median(url, size):
    messages = [{"role": ("user", "assistant")[n % 2], "content": source[at : min(at + 2000, size)]} for n, at in enumerate(range(0, size, 2000))]
    body, times, url = json.dumps({"model": "stand-in", "messages": messages}).encode(), [], urllib.parse.urlsplit(os.path.expandvars(url))
    connection = http.client.HTTPConnection(url.netloc)
    for _ in range(60):
        start = time.monotonic()
        connection.request("POST", url.path + "/chat/completions", body, {"Content-Type": "application/json", "Authorization": "Bearer sk-of-the-benchmark"})
        reply = connection.getresponse().read()
        times.append(time.monotonic() - start)
        assert b"Done." in reply, reply
    return statistics.median(times)
print(json.dumps([[median(url, size) for url in sys.argv[1:]] for size in (900, 380_000)]))
"""


def measure(folder: Path, network: str, image: str) -> None:
    bare = ["docker", "run", "--rm", LABEL, f"--network={network}", "--dns=127.0.0.1", image, "python", "-c", CLIENT]
    run = [BINARY, "run", f"--egress-network={network}", "--dns=127.0.0.1", "--", "python", "-c", CLIENT]
    rounds = [
        (
            json.loads(call(*bare, MODEL_URL, "http://litellm.bench.test:4000/v1")),
            json.loads(call(*run, "$OPENAI_BASE_URL", folder=folder)),
        )
        for _ in range(5)
    ]
    for index, size in enumerate(("1 KB", "400 KB")):
        direct, litellm, ours = (
            sorted(times)[2] for times in zip(*(theirs[index] + own[index] for theirs, own in rounds), strict=True)
        )
        print(f"a request of {size} takes {direct * 1000:.2f} ms directly")
        show({"LiteLLM's proxy adds": litellm - direct, "the broker and Squid add": ours - direct})


with tempfile.TemporaryDirectory() as temporary, internal_network() as network:
    top = Path(temporary)
    os.environ["BENCH_KEY"] = "sk-made-up-for-the-benchmark"
    plain = image_for(top, SPEC)
    route = {
        "model_name": "stand-in",
        "litellm_params": {"model": "openai/stand-in", "api_base": MODEL_URL, "api_key": "made-up"},
    }
    with (
        container(f"--network={network}", "--network-alias=model.bench.test", plain, "python", "-c", MODEL) as model,
        container(
            *(f"--network={network}", "--network-alias=litellm.bench.test", "--env=LITELLM_LOCAL_MODEL_COST_MAP=True"),
            *("--env=LITELLM_MASTER_KEY=sk-of-the-benchmark", image_for(top, LITELLM, "litellm.toml")),
            *("sh", "-c", 'echo "$0" >/tmp/config.yaml && exec litellm --config /tmp/config.yaml --port 4000'),
            json.dumps({"model_list": [route]}),
        ) as proxy,
    ):
        await_log(model, "listening")
        await_log(proxy, "Uvicorn running")
        measure(top, network, plain)
