"""`agent` with a preset of the tests' own, whose program is Python. test_coding_agents.py has the real ones."""

import json
import tomllib

import pytest
from harness import docker
from named import remove_all
from repository import make_repository

PRESET = """
    apis = ["openai", "anthropic"]
    debian = 12
    pip = "six"
    version = "1.17.0"
    program = "python"
    arguments = ["-X", "url=${MODEL_URL} $HOME 'quoted'", "-c"]
    user_files = ["~/.toy/RULES.md", "~/.toy/settings.json", "~/.toy/more.toml", "~/.toy/skills"]
    login_files = ["~/.toy/login"]
    dropped_keys = ["env"]
    files."~/.toy/settings.json".from_preset = true
    when.login.allowed_domains = ["www.example.com"]
"""


@pytest.fixture
def toy(project, tmp_path_factory):
    """Runs Python code as the agent. Its `home` is the user's."""
    make_repository(project.path, {"main.py": "", ".gitignore": "state/\n"})
    home = tmp_path_factory.mktemp("home")
    project.environment |= {"XDG_CONFIG_HOME": str(home / ".config"), "OPENAI_API_KEY": "key-0123456789abcdef"}
    project.write(home / ".config/mcpsidecar/presets/toy.toml", PRESET)

    def run(code, *flags, **options):
        return project.call("agent", "toy", *flags, "--", "import json, os, sys, six\n" + code, **options)

    run.home = home
    yield run
    remove_all(project)


@pytest.mark.docker
def test_a_preset_configures_its_agent_at_each_start_and_keeps_the_agents_own_state(project, toy):
    show = (
        "print(json.dumps([sys._xoptions['url'], json.load(open('/home/user/.toy/settings.json')), six.__version__]))"
    )
    first = toy(show + "; open('/home/user/.toy/settings.json', 'w').write('{\"own\": 1}')")
    assert first.value() == ["http://mcp-sidecar:8000/model/openai/v1 $HOME 'quoted'", {"from_preset": True}, "1.17.0"]
    assert (first.record.metadata["sandbox"], "toolchains: python (main.py)" in first.err) == ("toy", True)
    second = toy(show, env={"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": "key-0123456789"}).value()
    assert (second[0].split()[0], second[1]) == (
        "http://mcp-sidecar:8000/model/anthropic",
        {"own": 1, "from_preset": True},
    )
    assert (
        project.shell("toy 'print(1)'; python -c 'import six' 2>/dev/null || echo apart", "--name", "toy").out
        == "1\napart\n"
    )
    assert toy(show, "--disposable").value()[1] == {"from_preset": True}


@pytest.mark.docker
@pytest.mark.heavy
def test_another_package_keeps_the_agents_layer_and_another_version_replaces_it(toy):
    def layers(*flags):
        result = toy("print(six.__version__)", "--disposable", *flags)
        assert result.code == 0, result.err
        history = docker(
            "history", "--no-trunc", "--format", "{{.CreatedAt}} {{.CreatedBy}}", result.record.metadata["image_name"]
        )
        return result.out, [line for line in history.splitlines() if "install.sh agent" in line]

    version, installed = layers()
    assert (version, len(installed)) == ("1.17.0\n", 1)
    assert layers("--apt", "tree") == (version, installed)
    assert layers("--agent-version", "1.16.0")[0] == "1.16.0\n"


@pytest.mark.docker
def test_the_users_files_come_in_by_name_and_no_credential_does(project, toy):
    folder = toy.home / ".toy"
    project.write(folder / "skills/a/run.sh", "echo sk-learn-is-a-library-for-python3").chmod(0o755)
    project.write(folder / "settings.json", '\ufeff{"env": {"A": "secret"},\r\n"theme": "dark"}')
    project.write(folder / "more.toml", 'model = "m"\n[env]\nA = "secret"')
    project.write(folder / "login", "the login")
    (folder / "RULES.md").symlink_to(project.write(toy.home / "dotfiles/rules", "Be brief"))
    # Docker's own settings are in the real home.
    env = {
        "HOME": str(toy.home),
        "DOCKER_CONFIG": project.environment.get("DOCKER_CONFIG", project.environment["HOME"] + "/.docker"),
    }
    result = toy(
        "os.system('cd ~/.toy; ls | xargs; skills/a/run.sh; cat RULES.md settings.json more.toml')",
        "--bring",
        "RULES.md,settings.json,skills/,more.toml",
        env=env,
    )
    assert result.out.startswith(
        "RULES.md more.toml settings.json skills\nsk-learn-is-a-library-for-python3\nBe brief"
    ), result.err
    assert ["dark" in result.out, "from_preset" in result.out, "model" in result.out, "secret" in result.out] == [
        True,
        True,
        True,
        False,
    ]

    def refusal(name):
        result = toy("", "--disposable", "--bring", name, env=env)
        assert result.code == 125
        return result.err

    assert "Credentials are never brought in" in refusal("login")
    for token in ("ghp_" + "a1" * 18, project.environment["OPENAI_API_KEY"]):
        project.write(folder / "RULES.md", f"Use {token}.")
        assert ("seems to hold a key" in refusal("RULES.md"), token in refusal("RULES.md")) == (True, False)
    (folder / "skills/b").symlink_to("../login")
    assert "a link to a login" in refusal("skills")


@pytest.mark.docker
def test_with_a_login_there_is_no_key_and_the_providers_hosts_are_open(project, toy, world):
    code = "from urllib.request import urlopen; print(os.environ.get('OPENAI_API_KEY'), urlopen('https://www.example.com').status)"
    assert toy(code, "--auth", "login", *world.flags).out == "None 200\n"
    assert toy(code).out == "None 200\n"
    assert "403" in toy(code, "--auth", "api_key").err


@pytest.mark.parametrize(
    ("files", "toolchains", "registries"),
    [
        (["pyproject.toml", "uv.lock"], ["python", "uv"], ["pypi"]),
        (["web/package.json", "api/go.mod", "Cargo.toml"], ["node", "rust", "go"], ["npm", "crates", "go"]),
        (["pom.xml", "app/build.gradle.kts", "src/main.c"], ["maven", "gradle", "c"], ["maven"]),
        (["docs/conf.py", "node_modules/package.json", "a/b/go.mod", "Dockerfile", 'x"\n.cc'], ["c"], []),
    ],
)
def test_init_writes_the_toolchains_that_the_files_call_for(project, files, toolchains, registries):
    for name in files:
        project.write(name, "not read")
    (project.path / "outside").symlink_to("/usr/lib/python3.11")
    assert project.call("init", "codex").code == project.call("check").code == 0
    spec = tomllib.loads((project.path / "sandbox_spec.toml").read_text())
    assert (spec["image"]["toolchains"], spec["registries"]) == (toolchains, registries)


@pytest.mark.docker
def test_a_folder_in_place_of_the_agents_settings_is_set_aside(toy):
    path = "'/home/user/.toy/settings.json'"
    assert toy(f"os.remove({path}); os.mkdir({path}); os.chmod('/home/user/.toy', 0)").code == 0
    assert toy(f"print(open({path}).read())").value() == {"from_preset": True}


def test_a_url_for_one_api_never_gets_the_key_of_another(project):
    spec = 'capabilities = ["network", "openai"]\n[model]\nbase_url = "https://gateway.example.com/v1"\n'
    project.write("sandbox_spec.toml", spec)
    refused = project.call("check", "--agent", "claude")
    assert (refused.code, "could be for either" in refused.err) == (125, True)
    assert "gateway.example.com" in project.call("check", "--agent", "codex").out
    project.write("sandbox_spec.toml", spec.partition("\n")[2])
    assert "could be for either" in project.call("check", "--agent", "aider").err


def test_the_specs_own_preset_is_used_for_its_name(project):
    project.write("own/claude.toml", PRESET)
    project.write("sandbox_spec.toml", 'agent.name = "own/claude.toml"')
    shown = project.call("check", "--agent", "claude").out
    assert "1.17.0" in shown and "line -1" not in shown


def test_check_of_an_agent_with_no_spec_cites_no_file(project):
    shown = project.call("check", "--agent", "claude").out
    assert "sandbox_spec.toml doesn't exist" in shown and " line " not in shown


def test_a_prompt_before_the_two_dashes_gets_a_hint(project):
    assert "go after `--`" in project.call("agent", "claude", "-p", "fix it").err


def test_check_says_what_a_login_gives_up(project):
    project.spec('[agent]\nname = "claude"\nauth = "login"')
    said = project.call("check").out
    for part in ("can read that login", "no budget", "untested against the real services", "may reach claude.ai"):
        assert part in said
    project.spec('[agent]\nname = "claude"')
    resolved = json.loads(project.call("check", "--json").out)["resolved"]
    assert (resolved["broker"]["record_actions"], resolved["image"]["base"]) == (True, "mcpsidecar-base:trixie")


@pytest.mark.parametrize(
    ("spec", "arguments", "said"),
    [
        ("", "clade", 'did you mean "claude"'),
        ("", "claude --disposable", "ANTHROPIC_API_KEY is not set"),
        ("", "claude --continue", "go after `--`"),
        ("", "claude Fix", "go after `--`"),
        ("", "claude --model opus", "go after `--`"),
        ("", "aider --auth login", "aider has no login"),
        ("", "claude --agent-version latest", "not a version"),
        ('profile = "locked"', "claude", "needs the profile development"),
        ("model.max_requests = 3", "claude --auth login", "this table can't apply"),
        ('agent.name = "claude"\nmodel.base_url = "https://a.test"', "codex", "this is for claude, and not for codex"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(project, spec, arguments, said):
    project.spec(spec)
    result = project.call("agent", *arguments.split())
    assert (result.code, said in result.err, project.records()) == (125, True, []), result.err
