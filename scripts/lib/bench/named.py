"""Times a named sandbox: a start with and without build output, and `exec` beside `docker exec`."""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

from measure import BINARY, call, medians, show

FILL = """
import os
for n in range(100_000):
    os.makedirs(f"build/{n // 100}", exist_ok=True)
    with open(f"build/{n // 100}/{n}.o", "wb") as file:
        file.write(bytes(20_000))
"""


def measure() -> None:
    Path(".gitignore").write_text("build/\n")
    call("git", "init", "--quiet")
    call(BINARY, "run", "--name=empty", "--", "true")
    call(BINARY, "run", "--name=full", "--", "python", "-c", FILL)
    os.sync()
    names = {"a whole run, empty": "empty", "with 2 GB in 100,000 ignored files": "full"}
    show(medians({row: partial(call, BINARY, "run", f"--name={name}", "--", "true") for row, name in names.items()}, 7))

    call(BINARY, "run", "--name=empty", "--detach", "--", "sleep", "600")
    volume = json.loads(call(BINARY, "ps", "--json"))[0]["volumes"][0]
    container = call("docker", "ps", "--quiet", f"--filter=volume={volume}")
    execs = {"docker exec": ["docker", "exec", container], "mcpsidecar exec": [BINARY, "exec", "empty", "--"]}
    show(medians({row: partial(call, *command, "true") for row, command in execs.items()}, 31))


with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as state:
    os.environ["XDG_STATE_HOME"] = state
    os.chdir(project)
    try:
        measure()
    finally:
        for entry in json.loads(call(BINARY, "ps", "--json")):
            call(BINARY, "rm", "--force", entry["name"])
