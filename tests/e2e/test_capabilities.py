"""Each capability's own client, used in the ordinary way from inside the sandbox."""

import json
import struct
import zlib

import pytest
from harness import FIXTURES

ANSWER = "The stand-in model says 8128.\n"
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
KEYS = {"OPENAI_API_KEY": "sk-test-openai", "ANTHROPIC_API_KEY": "sk-ant-test"}
OPENAI = ("api.openai.com", KEYS["OPENAI_API_KEY"])
ANTHROPIC = ("api.anthropic.com", KEYS["ANTHROPIC_API_KEY"])


def run_framework(project, capabilities, script, *arguments, flags=(), more=""):
    source = json.dumps(str(FIXTURES / "frameworks"))
    project.spec(f"capabilities = {json.dumps(capabilities)}\n{more}\nworkload.source = {source}")
    result = project.call("run", *flags, "--", "python", script, *arguments, env=KEYS)
    assert result.code == 0, result.err
    # crewai asks only OpenAI's own host for a token count.
    assert [
        line for line in result.record.text("stderr.txt").splitlines() if "approximate input token count" not in line
    ] == []
    return result


def egress(result):
    return {(entry["host"], entry["allowed"]) for entry in result.record.lines("egress.jsonl")}


def client(capability, script, provider, calls, heavy=True):
    return pytest.param(capability, script, provider, calls, id=capability, marks=[pytest.mark.heavy] if heavy else [])


@pytest.mark.docker
@pytest.mark.parametrize(
    ("capability", "script", "provider", "calls"),
    [
        client("openai", "use_openai.py", OPENAI, [CHAT, CHAT, RESPONSES, RESPONSES], heavy=False),
        client("otto_agent", "use_openai.py", OPENAI, [CHAT, CHAT, RESPONSES, RESPONSES], heavy=False),
        client("openai_agents", "use_agents.py", OPENAI, [RESPONSES, RESPONSES, CHAT, CHAT], heavy=False),
        client("anthropic_python", "use_anthropic.py", ANTHROPIC, [MESSAGES, MESSAGES], heavy=False),
        client("anthropic_claude", "use_claude_agent_sdk.py", ANTHROPIC, [MESSAGES]),
        client("langchain", "use_langchain.py", OPENAI, [CHAT]),
        client("langgraph", "use_langgraph.py", OPENAI, [CHAT, CHAT]),
        client("ibm_beeai", "use_beeai.py", OPENAI, [CHAT, CHAT]),
        client("google_adk", "use_google_adk.py", OPENAI, [CHAT]),
        client("microsoft_agent", "use_agent_framework.py", OPENAI, [RESPONSES, RESPONSES]),
        client("crewai", "use_crewai.py", OPENAI, [CHAT]),
    ],
)
def test_a_frameworks_client_reaches_the_model_and_nothing_else(project, world, capability, script, provider, calls):
    host, key = provider
    earlier = len(world.heard("model"))
    # With mcp_client, the Agents SDK's image is the one that other tests have built.
    capabilities = ["network", capability, *["mcp_client"] * (capability == "openai_agents")]
    result = run_framework(project, capabilities, script, flags=world.flags)

    assert result.out == ANSWER * len(calls)
    assert egress(result) == {(host, True)}
    # Some clients also ask the provider for settings or a token count.
    heard = [entry for entry in world.heard("model")[earlier:] if entry["path"] in (CHAT, RESPONSES, MESSAGES)]
    assert [entry["path"] for entry in heard] == calls
    assert {entry["authorization"].removeprefix("Bearer ") for entry in heard} == {key}
    brokered = result.record.lines("model-calls.jsonl")
    assert [
        (entry["success"], entry["total_tokens"], entry["estimated"]) for entry in brokered if "total_tokens" in entry
    ] == [(True, 2, False)] * len(calls)
    assert [entry for entry in brokered if not entry["success"]] == []


@pytest.mark.parametrize(
    ("capabilities", "kept", "replaced"),
    [
        (["mcp_client", "crewai"], "mcp==1.", "mcp==2."),
        (["crewai", "mcp_client"], "mcp==1.", "mcp==2."),
        (["ibm_beeai", "mcp_client"], "mcp==1.", "mcp==2."),
        (["crewai", "openai"], "openai==2.", "openai==3."),
        (["microsoft_agent", "anthropic_python"], "anthropic==1.", "anthropic==2."),
    ],
)
def test_a_frameworks_version_of_a_package_replaces_another_capabilitys(project, capabilities, kept, replaced):
    project.spec(f"capabilities = {json.dumps(['network', *capabilities])}")
    result = project.call("check")
    assert kept in result.out, result.err
    assert replaced not in result.out


def assert_is_a_picture_of_the_page(result):
    assert result.out == "Drawn by script 42\n"
    png = (result.record.path / "output/page.png").read_bytes()
    assert struct.unpack(">4sII", png[12:24]) == (b"IHDR", 320, 200)
    # Whatever the first row's filter, its first pixel is stored as it is.
    rows = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :], 4)
    assert tuple(rows[1:]) == (18, 52, 86)


@pytest.mark.docker
@pytest.mark.heavy
def test_chromium_takes_a_screenshot_with_no_network(project):
    page = "file:///sandbox-source/src/page.html"
    assert_is_a_picture_of_the_page(run_framework(project, ["playwright_chromium"], "use_playwright.py", page))


@pytest.mark.docker
@pytest.mark.heavy
def test_chromium_takes_a_screenshot_through_the_proxy(project, world):
    result = run_framework(
        *(project, ["network", "playwright_chromium"], "use_playwright.py", "http://www.example.com/page.html"),
        flags=world.flags,
        more='allowed_domains = ["www.example.com"]',
    )
    assert_is_a_picture_of_the_page(result)
    assert egress(result) == {("www.example.com", True)}
