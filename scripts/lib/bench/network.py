"""Downloads one file in a sandbox: from a port of the host, and from a container through Squid. Both servers are this script's."""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BINARY, await_log, call, container, image_for, internal_network

SERVER = """
import socket, sys
listener, block = socket.create_server((sys.argv[1], int(sys.argv[2]))), bytes(1 << 20)
print("listening", flush=True)
while True:
    with listener.accept()[0] as client:
        size = int(client.recv(9999).split()[1][1:])
        client.sendall(b"HTTP/1.1 200 OK\\r\\nConnection: close\\r\\nContent-Length: %d\\r\\n\\r\\n" % (size << 20))
        for _ in range(size):
            client.sendall(block)
"""
# For each address: the seconds that 256 MiB take, and that an empty file takes, in interleaved rounds.
CLIENT = """
import http.client, json, sys, time
def seconds(address, size):
    start, connection, block = time.monotonic(), http.client.HTTPConnection(address), bytearray(1 << 20)
    connection.request("GET", f"/{size}")
    response, total = connection.getresponse(), 0
    while count := response.readinto(block):
        total += count
    assert total == size << 20
    return time.monotonic() - start
print(json.dumps([[[seconds(address, size) for address in sys.argv[1:]] for _ in range(rounds)] for size, rounds in ((256, 7), (0, 200))]))
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def measure(folder: Path, network: str, port: int) -> None:
    paths = {
        "a host service": f"localhost:{port}",
        "by name, as a tunnel": "tunnel.bench.test:80",
        "by name, as plain HTTP": "plain.bench.test:80",
    }
    flags = [f"--egress-network={network}", "--dns=127.0.0.1", f"--host-port={port}"]
    allowed = "--allow-domain=tunnel.bench.test:80,plain.bench.test"
    printed = call(BINARY, "run", *flags, allowed, "--", "python", "-c", CLIENT, *paths.values(), folder=folder)
    large, empty = ([statistics.median(times) for times in zip(*rounds, strict=True)] for rounds in json.loads(printed))
    for name, download, request in zip(paths, large, empty, strict=True):
        rate = (256 << 20) / download / 1e6
        print(f"{name:<28} {rate:6.0f} MB/s {large[0] / download:5.2f} x   an empty file: {request * 1000:5.2f} ms")


def main(folder: Path) -> None:
    image, port = image_for(folder, 'profile = "development"'), free_port()
    aliases = [f"--network-alias={name}.bench.test" for name in ("tunnel", "plain")]
    with (
        internal_network() as network,
        container(f"--network={network}", *aliases, image, "python", "-c", SERVER, "", "80") as by_name,
        subprocess.Popen([sys.executable, "-c", SERVER, "127.0.0.1", str(port)], stdout=subprocess.PIPE) as on_host,
    ):
        try:
            await_log(by_name, "listening")
            assert on_host.stdout and on_host.stdout.readline()
            measure(folder, network, port)
        finally:
            on_host.kill()


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
