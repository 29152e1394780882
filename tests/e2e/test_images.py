"""Building images: what changes a tag, what ends up in a layer, and bases of any kind."""

import base64
import gzip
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
from world import internal_network

pytestmark = pytest.mark.docker


@pytest.fixture
def built():
    """Removes the images that a test adds to this list."""
    tags = []
    yield tags
    for tag in reversed(tags):
        docker("rmi", tag, check=False)


def make_base(project, built, dockerfile, *flags):
    tag = f"mcpsidecar-test:{secrets.token_hex(4)}"
    docker(
        "build",
        "--label",
        f"{TEST_LABEL}={tag}",
        "--tag",
        tag,
        *flags,
        project.write("base/Dockerfile", dockerfile).parent,
    )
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


def has_buildx(*subcommand):
    return subprocess.run(["docker", "buildx", *subcommand, "--help"], capture_output=True, text=True).stdout.count(
        " ".join(["docker buildx", *subcommand])
    )


def build_from_private_index(project, built, private_index, buildkit):
    """Returns the image, what the build printed, and a pattern that finds the password in any form that it took."""
    name, password, url = private_index
    project.environment.pop("PIP_INDEX_URL", None)
    project.write("requirements.txt", f"\ufeff{name}==1.0\r\n")
    project.spec('[image]\nrequirements = "requirements.txt"')
    config = project.write("pip.conf", f"[global]\nindex-url = {url}\n")
    result = project.python(
        f"import {name}; print({name}.VALUE)",
        "--verbose",
        env={"PIP_CONFIG_FILE": str(config), "DOCKER_BUILDKIT": str(int(buildkit))},
    )
    assert result.out == "from the private index\n", result.err
    assert ("--secret=" in result.err) == buildkit
    built.append(result.record.metadata["image_name"])
    encoded = [base64.b64encode(password[skipped:].encode())[:28] for skipped in range(3)]
    return built[-1], result.err, re.compile(b"|".join(map(re.escape, [password.encode(), *encoded])))


@pytest.mark.parametrize("buildkit", [False, True], ids=["classic builder", "BuildKit"])
def test_the_hosts_index_is_used_and_its_password_is_in_no_layer(project, built, private_index, buildkit):
    if buildkit and not has_buildx("build"):
        pytest.skip("the docker client has no buildx")
    image, printed, pattern = build_from_private_index(project, built, private_index, buildkit)
    steps = [step for step in docker("history", "--quiet", image).split() if step != "<missing>"]
    assert not pattern.search((printed + docker("history", "--no-trunc", image) + docker("inspect", *steps)).encode())
    docker("save", "--output", project.path / "image.tar", image)
    with tarfile.open(project.path / "image.tar") as saved:
        contents = [unpacked(saved.extractfile(member).read()) for member in saved if member.isfile()]
    (project.path / "image.tar").unlink()
    assert any(b"from the private index" in content for content in contents), "the search can't see into layers"
    assert not any(pattern.search(content) for content in contents)


def unpacked(content):
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def latest_build_record(project):
    docker("buildx", "history", "export", "--output", project.path / "record")
    with tarfile.open(project.path / "record") as record:
        return b"".join(unpacked(record.extractfile(member).read()) for member in record if member.isfile())


def test_the_indexs_password_is_not_in_buildkits_history(project, built, private_index):
    if not has_buildx("history", "export"):
        pytest.skip("the docker client can't export BuildKit's history")
    _, _, pattern = build_from_private_index(project, built, private_index, buildkit=True)
    record = latest_build_record(project)
    assert private_index[0].encode() in record
    assert not pattern.search(record)

    make_base(project, built, "FROM scratch\nCOPY Dockerfile /", f"--build-arg=ftp_proxy={private_index[2]}")
    assert pattern.search(latest_build_record(project)), "the search can't see build arguments"


@pytest.mark.heavy
def test_a_build_ignores_the_selected_builder_and_can_join_a_named_network(project, built, agent_image):
    project.spec(f'[image]\nbase = "{make_base(project, built, f"FROM {agent_image}")}"')
    result = project.call("image", "build", env={"BUILDX_BUILDER": "one-that-sees-no-local-image"})
    assert result.code == 0, result.err
    built.append(result.out.strip())

    # Nothing resolves on this network, and the quoted step names ca-certificates.
    project.spec('[image]\nbase = "mcpsidecar-base:bookworm"\napt = ["ca-certificates", "ed"]')
    result = project.call("image", "build", "--build-network=none", "--proxy=none")
    assert (result.code, "can't reach a package index" in result.err) == (125, True), result.err

    project.spec(f'[image]\nbase = "{make_base(project, built, f"FROM {agent_image}")}"')
    with internal_network() as network:
        result = project.call("image", "build", "--build-network", network)
    assert result.code == 0, result.err
    built.append(result.out.strip())


def test_debian_13_is_chosen_by_the_spec_and_12_stays_the_default(project):
    code = "print(*sys.version_info[:2], read('/etc/debian_version')[:2], shutil.which('pip'))"
    for spec, expected in {"": "3 11 12 None\n", "image.debian = 13": "3 13 13 None\n"}.items():
        project.spec(spec)
        result = project.python("import shutil; " + code)
        assert result.out == expected, result.err
    probed = project.call("--test-sandbox")
    assert probed.code == 0, probed.out + probed.err


@pytest.mark.heavy
def test_debian_13_brings_node_20_and_rust_1_85(project):
    project.write("main.rs", 'fn main() { println!("compiled") }')
    script = "node --version; rustc --version; rustc --edition 2024 main.rs; ./main"
    printed = project.shell(script, "--debian=13", "--apt=nodejs", "--apt=rustc").out
    assert re.fullmatch(r"v20\..*\nrustc 1\.85.*\ncompiled\n", printed)


def test_a_failed_build_shows_why_and_starts_nothing(project, private_index):
    name, password, url = private_index
    project.spec(f'[image]\npip = ["{name}==2.0"]')
    result = project.call("run", "--", "true", env={"PIP_INDEX_URL": url})
    assert (result.code, result.record) == (125, None)
    assert "No matching distribution" in result.err
    assert password not in result.err


@pytest.mark.parametrize(("release", "codename"), [(12, "bookworm"), (13, "trixie")])
def test_a_missing_base_is_pulled_or_points_to_bootstrap(project, release, codename):
    # The shim stands in for an engine with no images and no registry.
    shim = """
        case "$1 $2" in
          "image inspect" | "inspect --") echo "[]"; echo "Error: No such image" >&2; exit 1 ;;
          "pull --") echo "no route to the registry for $3" >&2; exit 1 ;;
        esac
    """
    project.spec(f"image.debian = {release}")
    result = project.call("run", "--", "true", env=docker_shim(project, shim))
    assert result.code == 125
    assert f"no route to the registry for debian:{codename}-slim" in result.err
    assert f"mcpsidecar image bootstrap --debian {release}" in result.err


@pytest.mark.serial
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
