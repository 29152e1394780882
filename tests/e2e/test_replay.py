"""--record and --replay."""

import json
import shutil
import subprocess

import pytest
from harness import FIXTURES, FOUR_LINE_SPEC, ROOT, python_command
from world import running_world

pytestmark = pytest.mark.docker
KEY = "sk-planted-71c0a9e4d2b85f36"
EXAMPLE = ROOT / "examples/replay-in-ci"


def test_the_bundled_agent_replays_with_the_stand_ins_gone_and_reports_an_edited_prompt(
    project, agent_image, tmp_path_factory
):
    project.spec(FOUR_LINE_SPEC)
    with running_world(tmp_path_factory.mktemp("own-world"), agent_image) as world:
        recorded = project.call("run", "--record", *world.flags, env={"OPENAI_API_KEY": KEY})
    assert (recorded.code, "warning" in recorded.err) == (0, False), recorded.err
    assert KEY not in recorded.record.text("recording.jsonl")

    replayed = project.call("run", "--replay", recorded.record.path.name)
    assert replayed.code == 0, replayed.err
    assert "stand-in-4711" in replayed.record.text("answer.txt") == recorded.record.text("answer.txt")
    assert "3 of 3 exchanges" in replayed.err
    assert replayed.record.lines("egress.jsonl") == []
    assert [call["total_tokens"] for call in replayed.record.lines("model-calls.jsonl")] == [2, 2]
    assert project.call("runs", "verify").code == 0

    shutil.copytree(ROOT / "agent", project.path / "src")
    source = project.path / "src/sandbox_agent/agent.py"
    source.write_text(source.read_text().replace("Base your answer", "Rest your answer"))
    project.spec(FOUR_LINE_SPEC + '[workload]\nsource = "src"\ncommand = ["python", "-m", "sandbox_agent"]')
    edited = project.call("run", "--replay", "latest")
    assert (edited.code, edited.record.metadata["outcome"]) == (125, "replay_differed")
    removed, added = [line for line in edited.record.text("replay-difference.diff").splitlines()[2:] if line[0] in "+-"]
    assert "Base your answer" in removed
    assert added == "+" + removed[1:].replace("Base your", "Rest your")
    assert added in edited.err


def test_streams_concurrent_calls_errors_and_credential_routes_replay(project, world):
    project.spec("""
        capabilities = ["network"]
        allowed_domains = ["www.example.com"]
        [model]
        [[credentials]]
        name = "site"
        base_url = "https://github.com"
        url_variable = "SITE_URL"
        headers_from_host = { Authorization = "Bearer ${TOKEN}" }
        methods = ["GET"]
        paths = ["/**"]
    """)
    (world.site("github.com") / "blob").write_bytes(bytes(range(256)) * 8192)
    code = """
        import concurrent.futures, hashlib, random, uuid
        def ask(n):
            time.sleep(random.random() / 10)
            reply = chat(f"model-{n}", stream=n % 2 == 0, user=str(random.random()), request_id=random.random())
            return reply["body"]
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(ask, range(32)))
        odd = [chat("rate-limited"), chat("echo-key"), chat("echo-key-in-pieces", stream=True)]
        blob = hashlib.sha256(open_brokered("SITE_URL", f"/blob?trace={uuid.uuid4()}&t={time.time()}").read()).hexdigest()
        show(replies=replies, odd=[[r["status"], r["headers"].get("retry-after"), r["body"]] for r in odd], blob=blob, host=socket.gethostname(), tunnel=ask_proxy("CONNECT", "www.example.com:443")[0])
    """
    recorded = project.python(code, "--record", *world.flags, env={"OPENAI_API_KEY": KEY, "TOKEN": "token-5e1f09c3"})
    assert "a replay will refuse it:\n  www.example.com:443" in recorded.err
    assert [secret for secret in (KEY[15:], "5e1f09c3") if secret in recorded.record.text("recording.jsonl")] == []
    assert [call["status"] for call in recorded.record.lines("api-calls.jsonl")] == [200]

    heard = len(world.heard("model")), len(world.heard("web"))
    replayed = project.python(code, "--replay", "latest", *world.flags)
    assert (recorded.value()["tunnel"], replayed.value()["tunnel"]) == (200, 403)
    assert replayed.value() | {"tunnel": 200} == recorded.value()
    assert (len(world.heard("model")), len(world.heard("web"))) == heard
    assert "a replay has no egress" in replayed.err

    fewer = project.python("chat('rate-limited')", "--replay", "latest", *world.flags)
    assert (fewer.code, "is in the recording, and was not asked for" in fewer.err) == (125, True)


CLIENT = """
    import asyncio
    from mcp import ClientSession, types
    from mcp.client.streamable_http import streamable_http_client

    async def main():
        seen = []
        async def answer(context, params):
            return types.ElicitResult(action="accept", content={"name": sys.argv[1]})
        async def progress(done, total, message):
            seen.append(done)
        async with streamable_http_client(os.environ["MCP_SIDECAR_URL"]) as streams:
            async with ClientSession(*streams[:2], elicitation_callback=answer) as session:
                await session.initialize()
                seen.append([tool.name for tool in (await session.list_tools()).tools])
                await session.call_tool("sloppy", {}, progress_callback=progress)
                seen.append((await session.call_tool("ask", {})).content[0].text)
                seen.append((await session.call_tool("misbehave", {"how": "crash"})).content[0].text)
        show(seen=seen)
    asyncio.run(main())
"""


def test_a_stdio_server_replays_with_its_progress_questions_and_crash_and_is_not_started(project, agent_image):
    shutil.copytree(FIXTURES / "scripted", project.path / "server")
    project.spec("""
        capabilities = ["network", "mcp_client", "openai_agents"]
        [[mcp.servers]]
        name = "one"
        source = "server"
        command = ["python", "server.py", "2025-11-25"]
        tools = ["*"]
        elicitation = true
    """)
    recorded = project.call("run", "--record", *python_command(CLIENT), "Ada", env={"OPENAI_API_KEY": KEY})
    assert recorded.value()["seen"][1:3] == [1, 2]
    assert "Ada" in recorded.value()["seen"][3]
    replayed = project.call("run", "--replay", "latest", *python_command(CLIENT), "Ada")
    assert replayed.value() == recorded.value()
    assert (list(recorded.record.metadata["mcp_servers"]), replayed.record.metadata["mcp_servers"]) == (["one"], {})
    other = project.call("run", "--replay", "latest", *python_command(CLIENT), "Grace")
    assert (other.code, '+content.name: "Grace"' in other.err) == (125, True), other.err


def test_the_example_replays_as_its_workflow_does(project):
    assert project.call("init", "replay-in-ci").code == 0
    shutil.copy(project.path / "recording.jsonl", project.path / "copy.jsonl")
    result = project.call("run", "--replay", "recording.jsonl")
    assert (result.code, result.out) == (0, (EXAMPLE / "expected.txt").read_text()), result.err
    assert (project.path / ".github/workflows/agent.yml").exists()
    shown = json.loads(project.call("runs", "show", "--json").out)
    assert (
        shown["replays"]["sha256"]
        == subprocess.check_output(["sha256sum", "copy.jsonl"], cwd=project.path, text=True)[:64]
    )


def test_the_recording_of_a_failed_run_comes_with_a_warning(project):
    project.spec('capabilities = ["network"]\n[model]')
    for command, warns in (("true", False), ("false", True)):
        project.call("run", "--record", "--", command, env={"OPENAI_API_KEY": KEY})
        result = project.call("run", "--replay", "latest", "--", "true")
        assert (result.code, "did not succeed" in result.err) == (0, warns), result.err


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("latest", "there is no run with a recording.jsonl"),
        ("gone.jsonl", "no such file"),
        ("sandbox_spec.toml", "it is not a recording"),
    ],
)
def test_what_is_no_recording_is_refused_before_anything_starts(project, name, cause):
    project.spec("[model]")
    result = project.call("run", "--replay", name, "--", "true")
    assert (result.code, result.record, cause in result.err) == (125, None, True), result.err
