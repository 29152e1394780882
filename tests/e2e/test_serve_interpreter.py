"""The stateful Python interpreter, through REST and MCP."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from harness import wait_for

pytestmark = [pytest.mark.docker, pytest.mark.sessions]


@pytest.fixture
def notebook(hosted):
    started = hosted.session(image="data")
    yield started
    started.request("DELETE")


def value_of(result):
    assert result["outcome"] == "ok", result
    return result["results"][-1]["data"]["text/plain"]


def test_variables_last_and_a_result_has_output_value_and_error(notebook):
    notebook.request("PUT", "/files/random.py", b"raise SystemExit('this must not hide the standard module')").json()
    notebook.request("PUT", "/files/mine.py", b"answer = 41").json()
    first = notebook.cell("import os, mine\nx = mine.answer\nprint('é')\nos.system('echo child >&2');")
    assert (first["stdout"], first["stderr"], first["results"], first["error"]) == ("é\n", "child\n", [], None)
    schema = notebook.server.request("GET", "/openapi.json").json()["components"]["schemas"]["CellResult"]
    jsonschema.validate(first, schema | {"additionalProperties": False})
    assert value_of(notebook.cell("import asyncio\nawait asyncio.sleep(0)\nx + 1")) == "42"
    assert value_of(notebook.cell("os.environ['A'], os.getcwd()", env={"A": "b"})) == "('b', '/app')"
    assert value_of(notebook.cell("'A' in os.environ")) == "False"

    failed = notebook.cell("def divide():\n    return 1 / 0\ndivide()")
    assert (failed["outcome"], failed["error"]["name"], failed["stdout"]) == ("error", "ZeroDivisionError", "")
    assert "return 1 / 0" in failed["error"]["traceback"]
    assert "interactiveshell" not in failed["error"]["traceback"]
    for code, name in [
        ("def (", "SyntaxError"),
        ("input()", "EOFError"),
        ("exit()", "SystemExit"),
        ("raise ValueError('x' * 20_000_000)", "ValueError"),
    ]:
        assert notebook.cell(code)["error"]["name"] == name
    assert notebook.cell("x", context="other")["error"]["name"] == "NameError"
    assert value_of(notebook.cell("x")) == "41"
    assert "x + 1" in notebook.server.audit("code_start")[1]["code"]


def test_each_cell_gets_all_of_its_own_output_and_none_of_anothers(notebook):
    for number in range(60):
        assert notebook.cell(f"print('{number}' * {number**3})")["stdout"] == str(number) * number**3 + "\n"


def test_tables_and_figures_are_results(notebook):
    table = notebook.cell("import pandas as pd\npd.DataFrame({'a': [1.5, None], 'b': ['x', 'y']})")["results"][0]
    assert table["table"] == {"columns": ["a", "b"], "index": [0, 1], "rows": [[1.5, "x"], [None, "y"]], "row_count": 2}
    assert "<table" in table["data"]["text/html"]
    plot = "import matplotlib.pyplot as plt\nfor _ in range(2):\n    plt.plot([1, 2])\n    plt.show()"
    figures = notebook.cell(plot)["results"]
    assert [base64.b64decode(each["data"]["image/png"])[:4] for each in figures] == [b"\x89PNG"] * 2
    assert notebook.cell("pass")["results"] == []
    assert notebook.cell("plt.title('$x^$')\nplt.show()")["error"]["name"] == "ValueError"
    odd = notebook.cell("pd.DataFrame({'a': [b'\\x89'], 'b': [1.234567890123e-12], 'c': [10**30]})")["results"][0]
    assert odd["table"]["rows"] == [["b'\\x89'", 1.234567890123e-12, str(10**30)]]
    for large in (
        "pd.DataFrame({'t': ['x' * 2000] * 10000})",
        "list(range(3_000_000))",
        "[10**400]",
        "'x' * 20_000_000",
    ):
        assert 10 < len(value_of(notebook.cell(large))) < 1 << 20


def test_an_interrupt_and_a_timeout_keep_the_variables_and_a_restart_or_a_death_says_that_they_are_gone(notebook):
    notebook.cell("import os, signal, time\nx = 1")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(notebook.cell, "open('begun', 'w').close()\ntime.sleep(600)")
        wait_for(lambda: notebook.request("GET", "/files/begun").status == 200, "the cell")
        assert notebook.request("POST", "/interpreter/interrupt").json() == {"interrupted": True}
        assert running.result()["error"]["name"] == "KeyboardInterrupt"
    assert notebook.request("POST", "/interpreter/interrupt").json() == {"interrupted": False}
    late = notebook.cell("while True: pass", timeout=0.3)
    assert (late["outcome"], late["state_lost"], value_of(notebook.cell("x"))) == ("timeout", False, "1")

    deaf = notebook.cell("signal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(600)", timeout=0.3)
    assert (deaf["outcome"], deaf["state_lost"]) == ("timeout", True)
    assert notebook.cell("x = bytearray(b'1') * (2 << 30)")["outcome"] in ("out_of_memory", "sandbox_lost")
    notebook.request("POST", "/reset").json()
    notebook.cell("x = 2")
    assert notebook.request("POST", "/interpreter/restart").status == 204
    fresh = notebook.cell("x")
    assert (fresh["error"]["name"], fresh["state_lost"], fresh["execution_count"]) == ("NameError", False, 1)
    notebook.output("for each in /proc/[0-9]*; do grep -q python $each/comm && kill -9 ${each#/proc/}; done; sleep 0.3")
    assert notebook.cell("1")["state_lost"] is True


def test_a_cell_streams(notebook):
    body = {"code": "print('a')\ndisplay(1)\n1 / 0"}
    stream = notebook.request("POST", "/interpreter", body, {"Accept": "text/event-stream"}).body.decode()
    kinds = [json.loads(line[6:])["type"] for line in stream.splitlines() if line.startswith("data: ")]
    assert list(dict.fromkeys(kinds)) == ["stdout", "result", "exception", "exit"]


def test_run_code_is_stateful_only_when_asked(hosted):
    first = hosted.tool("run_code", code="x = 20", stateful=True)["result"]
    kept = {"container_id": first["structuredContent"]["container_id"]}
    assert kept["container_id"] in first["content"][0]["text"]
    code = "import matplotlib.pyplot as plt\nplt.plot([x])\nplt.show()\nx + 1"
    text, image = hosted.tool("run_code", code=code, stateful=True, **kept)["result"]["content"]
    assert (text["text"].splitlines()[-1], image["mimeType"]) == ("21", "image/png")
    assert "NameError" in hosted.tool("run_code", code="x", **kept)["result"]["content"][0]["text"]
    hosted.tool("sandbox_interpreter", action="restart", **kept)
    assert hosted.tool("run_code", code="x", stateful=True, **kept)["result"]["isError"]
    hosted.tool("sandbox_stop", **kept)


def test_an_image_without_ipython_says_so(hosted):
    refused = hosted.session(image="base").request("POST", "/interpreter", {"code": "1"})
    assert (refused.error, b"No module named 'IPython'" in refused.body) == ((409, "no_interpreter"), True)
