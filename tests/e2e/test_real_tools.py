"""Unmodified tools at work in the sandbox, against the world's stand-ins."""

import json
import shutil
import subprocess
import sys

import pytest
from harness import ROOT
from repository import git, make_repository

pytestmark = pytest.mark.docker


def test_pip_pytest_and_git_work_with_only_their_hosts_allowed(project, world, tmp_path_factory):
    index = world.site("pypi.org")
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "--dest", index, "pytest==9.2.0"], check=True)
    for wheel in index.glob("*.whl"):
        page = index / "simple" / wheel.name.split("-")[0].lower() / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f'<!DOCTYPE html><a href="/{wheel.name}">{wheel.name}</a>')
    source = tmp_path_factory.mktemp("library")
    make_repository(source, {"test_it.py": "def test_it():\n    assert True\n"})
    git(world.site("github.com"), "clone", "--bare", source, "library.git")
    git(world.site("github.com") / "library.git", "update-server-info")

    script = "pip install -q pytest; git clone -q https://github.com/library.git; pytest -q library"
    assert "1 passed" in project.shell(script, "--allow-domain=pypi.org,github.com", *world.flags).out
    assert "1 passed" in project.shell("pytest -q library", "--continue").out


def test_curl_and_nodes_fetch_reach_an_allowed_host_and_no_other(project, world):
    fetch = """
        for (const url of ["https://www.example.com/", "http://www.example.com/", "https://unlisted.test/"])
            console.log(await fetch(url).then((response) => response.text(), () => "refused"))
        const echo = await fetch("http://www.example.com/echo/?q", {method: "POST", body: "sent"}).then((response) => response.json())
        console.log(echo.url, echo.body)
    """
    project.write("fetch.mjs", fetch)
    result = project.shell(
        f"""
        node --no-warnings fetch.mjs; curl -sS https://www.example.com/; echo
        curl -sS --noproxy '*' https://www.example.com/; echo
        curl -s --noproxy '*' https://unlisted.test/ || echo $?; curl -s --noproxy '*' http://{world.address}/ || echo $?
    """,
        "--apt=curl",
        "--apt=nodejs",
        "--allow-domain=www.example.com",
        *world.flags,
    )
    hello = "hello from www.example.com"
    assert result.out.splitlines() == [
        hello,
        hello,
        "refused",
        "http://www.example.com/echo/?q sent",
        hello,
        hello,
        "6",
        "7",
    ]


@pytest.mark.heavy
def test_a_jvm_and_maven_use_the_proxy_and_the_ca(project, world):
    project.write(
        "Get.java",
        """
        public class Get { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream().transferTo(System.out); } }
    """,
    )
    parent = world.site("repo.maven.apache.org") / "maven2/g/parent/1/parent-1.pom"
    parent.parent.mkdir(parents=True, exist_ok=True)
    name = "<groupId>g</groupId><artifactId>parent</artifactId><version>1</version>"
    parent.write_text(f"<project><modelVersion>4.0.0</modelVersion>{name}<packaging>pom</packaging></project>")
    project.spec('registries = ["maven"]\n[workspace]')
    project.write(
        "pom.xml",
        f"<project><modelVersion>4.0.0</modelVersion><parent>{name}</parent><artifactId>a</artifactId></project>",
    )
    flags = ("--apt=default-jdk-headless", "--apt=maven", "--allow-domain=www.example.com", *world.flags)
    result = project.shell("java Get.java https://www.example.com/; mvn --batch-mode validate", *flags)
    assert ("hello from www.example.com" in result.out, "BUILD SUCCESS" in result.out) == (True, True)
    assert "1 package file" in result.err


@pytest.mark.heavy
@pytest.mark.parametrize("with_spec", [True, False])
def test_aider_makes_and_commits_an_edit(project, world, with_spec):
    make_repository(project.path, {"greeting.py": 'print("helo")\n'})
    command = ("agent", "aider", "--disposable", "--fail-on", "refusal", *world.flags, "--")
    if with_spec:
        shutil.copy(ROOT / "examples/coding-agent/sandbox_spec.toml", project.path)
        command = ("run", *world.flags, "--", "aider", "--yes-always")
    result = project.call(
        *command, "--message", "Fix the typo", "greeting.py", env={"OPENAI_API_KEY": "sk-the-real-key"}
    )
    assert (result.code, "1 change, 1 commit" in result.err) == (0, True), result.out + result.err
    assert world.heard("model")[-1]["authorization"] == "Bearer sk-the-real-key"
    assert project.call("runs", "apply").code == 0
    assert (project.path / "greeting.py").read_text() == 'print("hello")\n'


@pytest.mark.parametrize(
    ("template", "printed"),
    [
        ("workspace", ""),
        ("python", "https://example.com/: 200\nhttps://example.org/: ProxyError\n"),
        ("node", "https://example.com/: 200\n"),
        ("rust", "Hello from the sandbox\n"),
        ("agents-sdk", "The stand-in model says 8128.\n"),
    ],
    ids=lambda value: value.partition(":")[0],
)
@pytest.mark.heavy
def test_a_template_runs(project, world, template, printed):
    assert project.call("init", template).code == 0
    result = project.call("run", *world.flags, env={"OPENAI_API_KEY": "sk-the-real-key"})
    assert (result.code, result.out) == (0, printed), result.err


SPEC = """\ufeff# Mine.\r
capabilities = ["network"]  # for the web\r
allowed_domains = [\r
    "learn.microsoft.com"  # docs\r
]\r
denied_domains = ["github.com"]\r
"""


def test_a_refusal_is_explained_as_it_happens_and_suggest_lifts_it(project, world):
    (project.path / "sandbox_spec.toml").write_bytes(SPEC.encode())
    code = """
        import urllib.request
        urls = ["https://www.example.com/", "http://www.example.com/", "http://www.example.com:8080/", "https://github.com/", "http://*.example.com/", "http://.test/"]
        print([attempt(lambda: urllib.request.urlopen(url)) == "ok" for url in urls], file=sys.stderr)
    """
    process = project.start_waiting(code, *world.flags)
    assert any("refused www.example.com:443: the spec doesn't list it" in line for line in process.stderr)
    process.terminate()
    assert "mcpsidecar: refused www.example.com" not in project.finish(process).err

    shown = project.call("runs", "suggest")
    assert '+    "www.example.com:8080",' in shown.out
    assert "github.com:443: denied_domains covers it" in shown.err
    assert (project.path / "sandbox_spec.toml").read_bytes() == SPEC.encode()
    assert project.call("runs", "suggest", "--write").code == 0
    added = '",  # docs\r\n    "www.example.com",\r\n    "www.example.com:8080",\r\n'
    assert (project.path / "sandbox_spec.toml").read_bytes() == SPEC.replace('"  # docs\r\n', added).encode()
    assert "[True, True, True, False, False, False]" in project.python(code, *world.flags).err


def test_suggest_writes_a_spec_for_a_run_that_had_none(project, world):
    fetch = ("--", "python", "-c", "import urllib.request as web; web.urlopen('https://www.example.com/')")
    assert project.call("run", "--capability=network", "--env=A=b", *world.flags, *fetch).code == 1
    assert json.loads(project.call("runs", "suggest", "--write", "--json").out)["additions"][0]["values"] == [
        "www.example.com"
    ]
    result = project.call("run", *world.flags, *fetch, env={"A": "b"})
    assert (
        result.code,
        result.record.json("resolved-profile.json")["environment_from_host"],
        "workspace:" in result.err,
    ) == (0, ["A"], True)
