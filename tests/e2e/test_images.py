"""Building images: what changes a tag, what ends up in a layer, and bases of any kind."""

import base64
import http.server
import io
import re
import secrets
import shutil
import subprocess
import tarfile
import threading
import zipfile

import pytest
from harness import TEST_LABEL, docker, docker_shim

pytestmark = pytest.mark.docker


@pytest.fixture
def built():
    """Removes the images that a test adds to this list."""
    tags = []
    yield tags
    for tag in reversed(tags):
        docker("rmi", tag, check=False)


def make_base(project, built, dockerfile):
    tag = f"mcpsidecar-test:{secrets.token_hex(4)}"
    docker("build", "--label", f"{TEST_LABEL}={tag}", "--tag", tag, project.write("base/Dockerfile", dockerfile).parent)
    built.append(tag)
    return tag


def test_editing_a_domain_a_limit_or_the_source_rebuilds_nothing(project, world):
    results = []
    for edit in ("a", "b"):
        project.write("src/main.py", f"print('{edit}')")
        project.spec(
            f"""
            capabilities = ["network"]
            allowed_domains = ["{edit}.example.com"]
            workload = {{ source = "src", command = ["python", "main.py"] }}
            limits = {{ pids = {ord(edit)} }}
            """
        )
        results.append(project.call("run", *world.flags))
    assert [result.out for result in results] == ["a\n", "b\n"]
    assert results[0].record.metadata["image_id"] == results[1].record.metadata["image_id"]
    assert "building" not in results[1].err


def test_two_runs_that_need_one_image_build_it_once(project, built, agent_image):
    project.spec(f'[image]\nbase = "{make_base(project, built, f"FROM {agent_image}")}"')
    results = [project.finish(process) for process in [project.start("run", "--", "echo", "ran") for _ in range(2)]]
    built.append(results[0].record.metadata["image_name"])
    assert [result.out for result in results] == ["ran\n"] * 2
    assert sum("building mcpsidecar-workload" in result.err for result in results) == 1
    assert any("workload: " in result.err for result in results), "no progress was shown"


def test_a_base_with_no_shell_runs_and_its_own_settings_are_neutralised(project, built):
    (project.path / "base").mkdir()
    program = project.write(
        "main.c",
        '#include <stdio.h>\n#include <stdlib.h>\nint main() { printf("%s %d", getenv("PYTHONPATH"), !fopen("/data/x", "w")); }',
    )
    subprocess.run(["gcc", "-static", "-o", project.path / "base/main", program], check=True)
    base = make_base(
        project,
        built,
        """
        FROM scratch
        COPY main /app/main
        ENV PYTHONPATH=/kept PATH=/app
        VOLUME /data
        HEALTHCHECK CMD ["/app/main"]
        ENTRYPOINT ["/missing"]
        """,
    )
    project.spec(f'[image]\nbase = "{base}"\npaths = ["/app"]')
    refused = project.call("run", "--", "main")
    assert refused.code == 125
    assert "remove_tools = false" in refused.err

    project.spec(f'[image]\nbase = "{base}"\npaths = ["/app"]\nremove_tools = false')
    result = project.call("run", "--", "main")
    built.append(result.record.metadata["image_name"])
    assert (result.code, result.out) == (0, "/sandbox-config/python:/sandbox-source/src:/kept 1"), result.err

    probed = project.call("--test-sandbox")
    assert probed.code == 0, probed.out + probed.err


def wheel(name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(f"{name}.py", "VALUE = 'from the private index'")
        files.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        files.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr(f"{name}-1.0.dist-info/RECORD", "")
    return archive.getvalue()


@pytest.fixture
def private_index():
    """A package index on loopback that needs a password."""
    name, password = f"fixture_{secrets.token_hex(4)}", secrets.token_hex(12)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = (
                wheel(name) if self.path.endswith(".whl") else f'<a href="/{name}-1.0-py3-none-any.whl">x</a>'.encode()
            )
            known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"user:{password}".encode()).decode()
            self.send_response(200 if known else 403)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(body if known else b"")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield name, password, f"http://user:{password}@127.0.0.1:{server.server_port}/simple"
        server.shutdown()


def test_the_hosts_index_is_used_and_its_password_is_in_no_layer(project, built, private_index):
    name, password, url = private_index
    project.environment.pop("PIP_INDEX_URL", None)
    project.write("requirements.txt", f"\ufeff{name}==1.0\r\n")
    project.spec('[image]\nrequirements = "requirements.txt"')
    config = project.write("pip.conf", f"[global]\nindex-url = {url}\n")
    shim = docker_shim(project, f'[ "$1" = build ] && echo "$ftp_proxy" >>{project.path}/carried')
    result = project.python(
        f"import {name}; print({name}.VALUE)", "--verbose", env=shim | {"PIP_CONFIG_FILE": str(config)}
    )
    assert result.out == "from the private index\n", result.err
    image = result.record.metadata["image_name"]
    built.append(image)

    carried = (project.path / "carried").read_text().split()[-1]
    assert password.encode() in base64.b64decode(carried)
    pattern = re.compile(f"{password}|{re.escape(carried)}".encode())
    steps = [step for step in docker("history", "--quiet", image).split() if step != "<missing>"]
    assert not pattern.search(
        (result.err + docker("history", "--no-trunc", image) + docker("inspect", *steps)).encode()
    )
    docker("save", "--output", project.path / "image.tar", image)
    with tarfile.open(project.path / "image.tar") as saved:
        contents = [saved.extractfile(member).read() for member in saved if member.isfile()]
    (project.path / "image.tar").unlink()
    assert any(b"from the private index" in content for content in contents), "the search can't see into layers"
    assert not any(pattern.search(content) for content in contents)


def test_a_failed_build_shows_why_and_starts_nothing(project, private_index):
    name, password, url = private_index
    project.spec(f'[image]\npip = ["{name}==2.0"]')
    result = project.call("run", "--", "true", env={"PIP_INDEX_URL": url})
    assert (result.code, result.record) == (125, None)
    assert "No matching distribution" in result.err
    assert password not in result.err


def test_a_missing_default_base_is_pulled_or_points_to_bootstrap(project):
    # The shim stands in for an engine with no images and no registry.
    shim = """
        case "$1 $2" in
          "image inspect") echo "[]"; echo "Error: No such image" >&2; exit 1 ;;
          "pull --") echo "no route to the registry for $3" >&2; exit 1 ;;
        esac
    """
    project.spec()
    result = project.call("run", "--", "true", env=docker_shim(project, shim))
    assert result.code == 125
    assert "no route to the registry for debian:bookworm-slim" in result.err
    assert "mcpsidecar image bootstrap" in result.err


def test_a_pruned_binary_volume_is_filled_again(project):
    project.spec()
    process = project.start_waiting()
    (mount,) = docker(
        "inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", project.records()[0].metadata["container_name"]
    ).split()
    process.terminate()
    project.finish(process)
    docker("volume", "rm", mount)
    result = project.call("run", "--", "echo", "ran")
    assert result.out == "ran\n", result.err
    assert "copying this build" in result.err


def test_a_ca_bundle_goes_in_without_the_key_beside_it(project, world):
    both = project.path / "both.pem"
    shutil.copy(world.folder / "server.pem", both)
    project.spec('capabilities = ["network"]')
    result = project.python(
        "print(read(os.environ['SSL_CERT_FILE']))",
        "--egress-network",
        world.network,
        "--dns",
        world.address,
        "--ca-bundle",
        both,
    )
    assert both.read_text().splitlines()[-2] in result.out
    assert "PRIVATE KEY" in both.read_text()
    assert "PRIVATE KEY" not in result.out
