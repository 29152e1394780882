"""The packages, unpacked where no checkout is."""

import re
import subprocess

import pytest
from harness import BINARY, ROOT


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    output_of("cpack", "--config", BINARY.parent / "CPackConfig.cmake", "-B", folder)
    output_of("dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "deb")
    (folder / "tar").mkdir()
    output_of("tar", "xf", *folder.glob("*.tar.gz"), "--strip-components=1", "-C", folder / "tar")
    output_of("cmake", "--install", BINARY.parent, "--prefix", folder / "installed")
    return folder


def test_each_form_has_the_same_files(packages):
    deb, tar, installed = (
        {str(file.relative_to(top)) for file in top.rglob("*")}
        for top in (packages / "deb/usr", packages / "tar", packages / "installed")
    )
    assert deb == tar == installed
    assert deb >= {
        "bin/mcpsidecar",
        "share/bash-completion/completions/mcpsidecar",
        "share/zsh/vendor-completions/_mcpsidecar",
        "share/fish/vendor_completions.d/mcpsidecar.fish",
        "share/doc/mcpsidecar/LICENSE",
        "share/doc/mcpsidecar/notices/libssl-dev",
    }
    manual = (packages / "tar/share/man/man1/mcpsidecar.1").read_text()
    assert re.search(r"\.SS mcpsidecar runs verify\n.*\\-\\-key", manual, re.DOTALL)


def test_the_version_names_the_commit(project):
    commit = re.fullmatch(r"mcpsidecar [\d.]+ \(commit (\w+)(-dirty)?\)\n", project.call("--version").out)[1]
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    assert output_of("git", "cat-file", "-t", commit, cwd=ROOT) == "commit\n"


@pytest.mark.docker
def test_the_packaged_binary_runs_the_demo_with_the_checkout_hidden(project, packages):
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs hidden "$0" && exec "$@"', ROOT]
    if subprocess.run([*hide, "true"]).returncode != 0:
        pytest.skip("hiding the checkout needs root")
    answer = output_of(
        *hide,
        packages / "deb/usr/bin/mcpsidecar",
        "run",
        "--demo",
        "--timings",
        cwd=project.path,
        env=project.environment,
    )
    assert answer == project.records()[0].text("answer.txt") != ""
