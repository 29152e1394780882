"""Times runs beside a bare `docker run --rm` of the same image. Each figure is the median of interleaved rounds."""

import json
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from measure import BINARY, BUBBLEWRAP, LABEL, call, image_for, medians, megabytes, show, tree_of

Command = list[str]
# A tool that is defined in the sidecar, so that a run has both helpers and needs no upstream.
WITH_HELPERS = 'capabilities = ["network", "mcp_client"]\n'
# The least that Docker can do for that topology: three containers that run `true`, side by side, on a network of their own.
TOPOLOGY = """
name=mcpsidecar-bench-$$ label=--label=mcpsidecar.bench
docker create --rm $label --name $name "$0" true & docker network create --internal $label $name; wait
docker run --rm $label --network $name "$0" true & docker run --rm $label --network $name "$0" true &
docker network connect $name $name && docker start --attach $name; wait
docker network rm $name
"""
# The same for `development`, in which only Squid has a network.
SIDE_BY_SIDE = """
for network in bridge none none; do docker run --rm --label=mcpsidecar.bench --network=$network "$0" true & done; wait
"""
FLOOD = ["sh", "-c", f"yes {'x' * 99} | head -c 1000000000"]


def compare(commands: dict[str, Command], rounds: int, folder: Path) -> None:
    """The first is the baseline."""
    quiet = subprocess.DEVNULL
    run = partial(subprocess.run, check=True, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)
    remove_records = partial(shutil.rmtree, folder / ".docker_sandbox", ignore_errors=True)
    show(medians({name: partial(run, command) for name, command in commands.items()}, rounds, remove_records))


def spec(folder: Path, name: str, text: str) -> tuple[Command, Command]:
    """How to run a command under that spec, and bare in its image."""
    return [BINARY, "run", name, "--"], ["docker", "run", "--rm", LABEL, image_for(folder, text, name)]


def memory(run: Command, folder: Path) -> None:
    with subprocess.Popen(
        [*run, "python", "-c", "print(); input()"],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout is not None
        process.stdout.readline()
        metadata = json.loads(max(folder.glob(".docker_sandbox/runs/*/run-metadata.json")).read_text())
        names = [metadata[f"{role}container_name"] for role in ("", "mcp_sidecar_", "gateway_")]
        workload, sidecar, squid = (
            tree_of(int(pid)) for pid in call("docker", "inspect", "--format={{.State.Pid}}", *names).split()
        )
        parts = {
            "host": [process.pid],
            "supervisors": [workload[0], sidecar[0], squid[0]],
            "sidecar": sidecar[1:],
            "Squid": squid[1:],
        }
        parts |= {
            "all of those": [pid for pids in parts.values() for pid in pids],
            "docker clients": tree_of(process.pid)[1:],
        }
        for name, pids in parts.items():
            pss, rss = (sum(megabytes(pid, key) for pid in pids) for key in ("Pss", "Rss"))
            print(f"memory of {name:<30} {pss:8.1f} MB proportional {rss:6.1f} MB resident")
        process.communicate(b"\n")


def peak_of(command: Command, folder: Path) -> float:
    """The host process's, once the command has written all its output."""
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        assert process.stderr is not None
        process.stderr.readline()
        peak = megabytes(process.pid, "VmHWM")
        process.communicate(b"\n")
    return peak


def main(folder: Path) -> None:
    plain, bare = spec(folder, "plain.toml", 'capabilities = ["shell_access"]\nlimits.logs = "2g"')
    helped, _ = spec(folder, "helpers.toml", WITH_HELPERS)
    linked, _ = spec(folder, "linked.toml", WITH_HELPERS + 'profile = "development"')
    compare(
        {
            "bare docker run --rm": [*bare, "true"],
            "the same with --network=none": [*bare[:2], "--network=none", *bare[2:], "true"],
            "run, without network": [*plain, "true"],
            "bubblewrap": [*BUBBLEWRAP, "true"],
            "three bare containers, two without network": ["sh", "-ec", SIDE_BY_SIDE, bare[-1]],
            "development, with Squid and the sidecar": [*linked, "true"],
            "three bare containers and a network": ["sh", "-ec", TOPOLOGY, bare[-1]],
            "locked, with Squid and the sidecar": [*helped, "true"],
        },
        15,
        folder,
    )
    checks = json.loads(max(folder.glob(".docker_sandbox/runs/*/containment.json")).read_text())
    print(f"the workload's check, once {checks['workload']['duration_us'] / 1000:22.1f} ms", flush=True)
    subprocess.run([*helped[:2], "--timings", *helped[2:], "true"], check=True, cwd=folder, stdin=subprocess.DEVNULL)
    compare({"--test-sandbox": [BINARY, "--test-sandbox", "helpers.toml"]}, 1, folder)
    memory(helped, folder)
    compare(
        {"1 GB of stdout, bare": [*bare, *FLOOD], "1 GB of stdout, stored and passed on": [*plain, *FLOOD]}, 1, folder
    )
    for size in (10**7, 10**9):
        peak = peak_of([*plain, "sh", "-c", f"head -c {size} /dev/zero; echo >&2; read line"], folder)
        print(f"peak memory after {size // 10**6} MB of stdout: {peak:.1f} MB")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
