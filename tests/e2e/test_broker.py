"""The model broker and [[credentials]], in a run, against the stand-ins."""

import json

import pytest
from harness import docker

pytestmark = pytest.mark.docker
KEY = "sk-planted-3b8d5e01c7a94f26"
KEYS = {"OPENAI_API_KEY": KEY}
# The image that has the SDKs, and that other tests have built.
AGENT = 'capabilities = ["network", "mcp_client", "openai_agents"]\n'


def run(project, world, code, *flags, env=KEYS):
    """Also returns what the stand-in model heard."""
    earlier = len(world.heard("model"))
    result = project.python(code, *world.flags, *flags, env=env)
    return result, world.heard("model")[earlier:]


def test_a_planted_key_is_nowhere_but_at_the_provider(project, world):
    project.spec("""
        capabilities = ["network"]
        allowed_domains = ["api.openai.com", ".example.com"]
        environment_variables = [{ name = "OPENAI_API_KEY", from_host = true }, { name = "CONTROL", from_host = true }]
        [model]
    """)
    control = "control-9d1c44aa07e35b68"
    earlier = len(world.heard("model"))
    # Each needle is in halves, so that the command itself holds neither.
    process = project.start_waiting(
        f"""
        replies = [chat("echo-key"), chat("echo-key-in-pieces", stream=True)]
        needles = {{"key": {KEY[:9]!r}.encode() + {KEY[9:]!r}.encode(), "control": {control[:9]!r}.encode() + {control[9:]!r}.encode()}}
        found = {{name: [] for name in needles}}
        for top in [f"/{{name}}" for name in "etc proc tmp dev/shm opt/venv/bin sandbox-config sandbox-source sandbox-work sandbox-output".split()]:
            for folder, folders, files in os.walk(top):
                folders[:] = [name for name in folders if folder != "/proc" or name.isdigit()]
                for path in [os.path.join(folder, name) for name in files if name not in ("kmsg", "kcore", "pagemap")]:
                    try:
                        content = open(path, "rb").read(1 << 24) if not os.path.islink(path) else b""
                    except OSError:
                        continue
                    for name in [name for name, needle in needles.items() if needle in content]:
                        found[name].append(os.path.basename(path))
        direct = ask_proxy("CONNECT", "api.openai.com:443")[0], ask_proxy("CONNECT", "www.example.com:443")[0]
        write("/sandbox-output/seen.json", json.dumps(dict(replies=replies, found=found, direct=direct, key=os.environ["OPENAI_API_KEY"])))
        """,
        *world.flags,
        env=KEYS | {"CONTROL": control},
    )
    (record,) = project.records()
    containers = record.containers()
    images = docker("inspect", "--format", "{{.Image}}", *containers).split()
    from_docker = docker("inspect", *containers, *images) + "".join(
        docker("history", "--no-trunc", image) for image in images
    )
    from_docker += "".join(docker("top", name) for name in containers)
    process.terminate()
    result = project.finish(process)
    seen = record.json("output/seen.json")

    assert len(containers) == 3
    assert [entry["authorization"] for entry in world.heard("model")[earlier:]] == [f"Bearer {KEY}"] * 2
    assert (seen["found"]["key"], set(seen["found"]["control"])) == ([], {"environ"})
    assert seen["key"].startswith("sk-mcpsidecar-placeholder-")
    assert seen["direct"] == [403, 200]
    error, stream = seen["replies"]
    assert (error["status"], error["headers"]["x-seen"]) == (401, "Bearer [REDACTED]")
    assert ("key: Bearer [REDACTED]" in error["body"], stream["body"]) == (
        True,
        'data: {"text": "Bearer [REDACTED]"}\n\n',
    )
    assert "Incorrect API key: Bearer [REDACTED]" in record.lines("model-calls.jsonl")[0]["error"]
    assert KEY not in from_docker + result.err
    assert [file for file in project.path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()] == []


def test_only_inference_passes_and_nothing_that_reaches_further(project, world):
    project.spec(
        '[model]\nallowed_models = ["gpt-*", "rate-limited", "moved"]\nprovider_tools = ["web_search"]\nextra_routes = ["POST /moderations"]'
    )
    result, heard = run(
        project,
        world,
        """
        base = "OPENAI_BASE_URL"
        picture = lambda url: [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
        respond = lambda **more: brokered(base, "/responses", {"model": "gpt-5", "input": "Hi", **more})
        own = {"Authorization": "Bearer their-own", "X_Api_Key": "their-own", "Cookie": "their-own", "OpenAI_Organization": "their-own"}
        show(
            allowed=[
                brokered(base, "/responses", {"model": "gpt-5", "input": "Hi"}, **own),
                respond(input=picture("data:image/png;base64,AA=="), tools=[{"type": "function", "name": "f"}, {"type": "web_search_preview"}]),
            ],
            extra=brokered(base, "/moderations", {"model": "gpt-5"}),
            refused=[
                brokered(base, "/files"),
                brokered(base, "/models/../files"),
                brokered(base, "/models/%2e%2e%2ffiles"),
                brokered(base, "/models/gpt-5", method="DELETE"),
                respond(model="o9"),
                respond(tools=[{"type": "mcp", "server_url": "https://unlisted.test"}]),
                respond(input=picture("https://unlisted.test/?data")),
                brokered(base, "/responses", '{"model": "o9", "model": "gpt-5"}'),
            ],
            limited=chat("rate-limited"),
            moved=chat("moved"),
        )
    """,
    )
    seen = result.value()

    assert [reply["status"] for reply in [*seen["allowed"], seen["extra"]]] == [200, 200, 404]
    assert {(reply["status"], reply["headers"]["x-should-retry"]) for reply in seen["refused"]} == {(403, "false")}
    assert (seen["limited"]["status"], seen["limited"]["headers"]["retry-after"]) == (429, "7")
    assert (seen["moved"]["status"], "location" in seen["moved"]["headers"]) == (307, False)
    assert [entry["path"] for entry in heard] == ["/v1/responses"] * 2 + ["/v1/moderations"] + [
        "/v1/chat/completions"
    ] * 2
    assert "their-own" not in json.dumps(heard)
    assert "/moved" not in json.dumps(world.heard("web"))
    assert [entry.get("error_type") for entry in result.record.lines("model-calls.jsonl")[3:11]] == [
        *["RouteNotAllowed"] * 4,
        "ModelNotAllowed",
        "ProviderToolNotAllowed",
        "UrlInputNotAllowed",
        "Uncheckable",
    ]
    assert "openai GET /files (route not allowed)" in result.err


def test_a_stream_is_passed_as_it_comes_and_only_silence_ends_it(project, world):
    project.spec('[model]\nbase_url = "http://www.example.com:8080/v1/"\nidle_timeout = "3s"')
    result, heard = run(
        project,
        world,
        """
        held = chat("held", open_brokered, stream=True)
        first = held.readline().decode()
        chat("release")
        rest = held.read().decode()
        steady, stalled = chat("slow-but-steady", open_brokered, stream=True), chat("stalls", open_brokered, stream=True)
        try:
            ending = stalled.read().decode()
        except http.client.IncompleteRead:
            ending = "broken off"
        show(first=first, rest=rest, steady=steady.read().count(b"data"), ending=ending)
    """,
        env={},
    )

    assert result.value() == {"first": "data: 1\n", "rest": "\ndata: 2\n\n", "steady": 8, "ending": "broken off"}
    assert {entry["authorization"] for entry in heard} == {None}
    calls = {entry["model"]: entry for entry in result.record.lines("model-calls.jsonl")}
    assert "it sent nothing for 3 s" in calls["stalls"]["error"]
    assert calls["slow-but-steady"]["success"]
    assert all(call["estimated"] and call["total_tokens"] > 0 for call in calls.values())
    assert all(call["first_byte_ms"] <= call["duration_ms"] for call in calls.values())


def test_concurrent_calls_cannot_race_past_a_budget_and_the_sdk_does_not_retry(project, world):
    project.spec(AGENT + "[model]\nmax_total_tokens = 2500")
    result, heard = run(
        project,
        world,
        """
        import concurrent.futures, openai
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            statuses = sorted(pool.map(lambda _: chat("costly", max_tokens=1)["status"], range(16)))
        try:
            openai.OpenAI(max_retries=5).responses.create(model="gpt-5", input="Hi")
        except openai.APIStatusError as error:
            show(statuses=statuses, error=error.message)
    """,
        "--fail-on",
        "refusal,budget",
    )
    seen = json.loads(result.out)

    assert (seen["statuses"], len(heard)) == ([200] * 3 + [402] * 13, 3)
    assert len(result.record.lines("model-calls.jsonl")) == 17
    assert "the budget of 2500 tokens is spent, with 3000 used" in seen["error"]
    assert "17 calls, 3000 tokens, 14 failed" in result.err
    assert "budget:      the budget of 2500 tokens is spent" in result.err
    metadata = result.record.metadata
    assert (result.code, metadata["outcome"], metadata["failed_on"]) == (125, "exited", ["budget"])


def test_with_the_broker_off_the_workload_has_the_key_and_check_says_so(project, world):
    project.spec(AGENT + "[model]\nbroker = false")
    assert "OPENAI_API_KEY comes from the host, and the workload can read it" in project.call("check").out
    result, heard = run(
        project,
        world,
        """
        import openai
        openai.OpenAI().responses.create(model="gpt-5", input="Hi")
        show(has_key=os.environ["OPENAI_API_KEY"].startswith("sk-planted"))
    """,
        "--fail-on",
        "refusal,budget,lock-drift",
    )
    assert (result.value(), heard[0]["authorization"]) == ({"has_key": True}, f"Bearer {KEY}")
    assert {entry["client"] for entry in result.record.lines("egress.jsonl")} == {"workload"}


def test_credentials_are_added_for_the_allowed_methods_and_paths(project, world):
    project.spec("""
        capabilities = ["network"]
        allowed_domains = [".example.com"]
        [[credentials]]
        name = "tracker"
        base_url = "https://www.example.com/echo"
        headers_from_host = { Authorization = "token ${TRACKER_TOKEN}" }
        methods = ["get", "POST"]
        paths = ["/projects/*/issues", "/me"]
        max_requests = 3
    """)
    form = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n" + "1" * 20_000 + "\r\n--b--\r\n"
    earlier = len(world.heard("echo"))
    result, _ = run(
        project,
        world,
        f"""
        base = "TRACKER_BASE_URL"
        replies = [
            brokered(base, "/projects/7/issues?state=open", Authorization="token their-own", X_HTTP_Method_Override="DELETE", If_None_Match="v1"),
            brokered(base, "/projects/7/issues", {form!r}, Content_Type="multipart/form-data; boundary=b"),
            brokered(base, "/me", method="DELETE"),
            brokered(base, "/projects/7/secrets/issues"),
            brokered(base, "/projects/7%2Fsecrets/issues"),
            brokered(base, "/me"),
            brokered(base, "/me"),
        ]
        show(replies=replies, token=os.environ["TRACKER_TOKEN"], direct=ask_proxy("CONNECT", "www.example.com:443")[0])
    """,
        "--fail-on=refusal",
        env={"TRACKER_TOKEN": KEY},
    )
    seen, heard = json.loads(result.out), world.heard("echo")[earlier:]

    assert [reply["status"] for reply in seen["replies"]] == [200, 200, 403, 403, 403, 200, 402]
    assert [entry["headers"]["authorization"] for entry in heard] == [f"token {KEY}"] * 3
    assert heard[0]["url"] == "https://www.example.com/echo/projects/7/issues?state=open"
    assert (heard[0]["headers"]["if-none-match"], "x-http-method-override" in heard[0]["headers"]) == ("v1", False)
    assert (heard[1]["body"], heard[1]["headers"]["content-type"]) == (form, "multipart/form-data; boundary=b")
    assert json.loads(seen["replies"][0]["body"])["headers"]["authorization"] == "token [REDACTED]"
    assert (seen["token"].startswith("sk-mcpsidecar-placeholder-"), seen["direct"]) == (True, 403)
    assert [entry["success"] for entry in result.record.lines("api-calls.jsonl")] == [
        True,
        True,
        False,
        False,
        False,
        True,
        False,
    ]
    assert (result.code, result.record.metadata["failed_on"]) == (125, ["refusal"])
    # A header that goes upstream is in the record.
    assert '"if-none-match":"v1"' in result.record.text("events.jsonl")
    assert KEY not in result.out


def test_what_coding_agents_send_reaches_the_provider(project, world):
    project.spec(AGENT + '[model]\napi = "anthropic"\nallowed_models = ["m"]\nextra_routes = ["POST /moderations"]')
    result, heard = run(
        project,
        world,
        """
        ids = dict.fromkeys(["anthropic_workspace_id", "x_codex_window_id", "originator", "session_id", "x_other"], "1")
        replies = [
            brokered("ANTHROPIC_HOST", "/messages", {"model": "m"}, **ids),
            brokered("OPENAI_BASE_URL", "/moderations", {"input": "x"}),
            brokered("OPENAI_BASE_URL", "/responses", connection="upgrade", upgrade="websocket"),
            brokered("OPENAI_BASE_URL", "/moderations", {"model": "other"}),
            brokered("OPENAI_BASE_URL", "/responses", {"input": "x"}),
        ]
        print([reply["status"] for reply in replies])
        """,
        env=KEYS | {"ANTHROPIC_API_KEY": KEY},
    )
    assert result.value() == [200, 404, 426, 403, 403]
    assert [each["path"] for each in heard] == ["/v1/messages", "/v1/moderations"]
    sent = {"anthropic-workspace-id", "x-codex-window-id", "originator", "session-id"}
    assert heard[0]["headers"].keys() & (sent | {"x-other"}) == sent


@pytest.mark.parametrize("recorded", [False, True])
def test_actions_are_recorded_only_if_the_spec_asks(project, world, recorded):
    project.spec(
        AGENT
        + 'environment_variables = [{ name = "TOKEN", from_host = true }]\n'
        + "model.record_actions = true" * recorded
    )
    result, _ = run(
        project,
        world,
        """
        tools = [{"type": "function", "function": {"name": "stock_level"}}]
        chat("m", tools=tools)
        chat("m", messages=[{"role": "tool", "tool_call_id": "call_1", "content": "12 for " + os.environ["TOKEN"]}])
        chat("m", tools=tools)
        """,
        env=KEYS | {"TOKEN": "token-0123456789"},
    )
    actions = [(each["tool"], each.get("result"), each["success"]) for each in result.record.lines("actions.jsonl")]
    assert actions == [("stock_level", "12 for [REDACTED]", True), ("stock_level", None, False)] * recorded
    assert ("M6-bolt" in result.record.text("events.jsonl")) == recorded
    assert ("no result stock_level" in project.call("runs", "show").out) == recorded
