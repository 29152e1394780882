"""`serve` with a large file, with many commands, and with many idle sessions."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import call, count_of, megabytes, seconds_of, tree_of
from serving import Client, serving

BUSY_SESSIONS, EXECS, IDLE_SESSIONS, GIGABYTE = 50, 10_000, 200, 1 << 30


def footprint(client: Client, key: str = "VmRSS") -> str:
    return f"{count_of(client.server_pid, 'fd')} descriptors, {megabytes(client.server_pid, key):.1f} MB"


def create_many(client: Client, count: int) -> list[str]:
    with ThreadPoolExecutor(8) as pool:
        return [each.result()["id"] for each in [pool.submit(client.another().create) for _ in range(count)]]


def large_file(client: Client) -> None:
    path = f"/sessions/{client.create()['id']}/files/large"
    block = os.urandom(1 << 20)
    sent = seconds_of(lambda: client.open("PUT", path, (block for _ in range(GIGABYTE >> 20))).read())
    start = time.monotonic()
    response = client.open("GET", path)
    assert all(response.read(len(block)) == block for _ in range(GIGABYTE >> 20)) and not response.read()
    print(f"1 GiB in {sent:.1f} s and out {time.monotonic() - start:.1f} s; at the peak {footprint(client, 'VmHWM')}")


def busy_sessions(client: Client) -> None:
    def work(session: str) -> None:
        own = client.another()
        for step in range(EXECS // BUSY_SESSIONS):
            own.echo(session, f"{session} {step}")
        own.connection.close()

    client.settle()
    before = footprint(client)
    sessions = create_many(client, BUSY_SESSIONS)
    with ThreadPoolExecutor(BUSY_SESSIONS) as pool:
        taken = seconds_of(lambda: list(pool.map(work, sessions)))
    during = footprint(client)
    client.settle()
    print(
        f"{EXECS} execs in {BUSY_SESSIONS} sessions: {taken:.0f} s; before {before}; during {during}; after {footprint(client)}"
    )


def memory_by_part(client: Client) -> dict[str, float]:
    containers = call("docker", "ps", "--quiet", "--filter=label=mcpsidecar.run").split()
    supervisors = [int(pid) for pid in call("docker", "inspect", "--format={{.State.Pid}}", *containers).split()]
    parts = {
        "the server": [client.server_pid],
        "its docker clients": tree_of(client.server_pid)[1:],
        "supervisors": supervisors,
        "containerd's shims": [int(Path(f"/proc/{pid}/stat").read_text().split()[3]) for pid in supervisors],
        "dockerd and containerd": [int(pid) for pid in call("pgrep", "--exact", "dockerd|containerd").split()],
    }
    return {name: sum(megabytes(pid, "Pss") for pid in pids) for name, pids in parts.items()}


def idle_sessions(client: Client) -> None:
    client.settle()
    before = memory_by_part(client)
    sessions = create_many(client, IDLE_SESSIONS)
    time.sleep(30)
    client.connection.close()
    taken = seconds_of(lambda: [client.echo(session) for session in sessions])
    print(f"{IDLE_SESSIONS} idle sessions all answered, in {taken:.1f} s. Each takes:")
    each = {name: (size - before[name]) / IDLE_SESSIONS for name, size in memory_by_part(client).items()}
    for name, size in (each | {"all of those": sum(each.values())}).items():
        print(f"  {name:<24} {size:5.1f} MB")


with serving(MAX_CONTAINER_DISK="1100m") as main_client:
    large_file(main_client)
    for _ in range(2):
        busy_sessions(main_client)
with serving(MAX_SESSIONS=str(IDLE_SESSIONS)) as main_client:
    idle_sessions(main_client)
