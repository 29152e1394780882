"""The page in headless Chromium, and the summaries, with a workload that means them harm."""

import json
import os
import re
import shutil

import pytest
from harness import SAMPLE, SAMPLE_KEY
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

EVIL = "</script><script>window.owned=1</script><img src=x onerror=owned=1><!-- ` [a](http://x.test) \x1b]0;t\x07\x1b[2J\x9b2J\u202e\r\n# {run}"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        # It resolves no name, so none of its own background traffic leaves.
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def open_report(browser, project):
    """Also fails if a page loads anything, or has an error."""
    context, incidents = browser.new_context(offline=True), []

    def opened(*arguments):
        result = project.call("runs", "report", *arguments)
        assert result.code == 0, result.err
        address = (project.path / result.out.strip()).as_uri()
        page = context.new_page()
        page.on("request", lambda request: request.url == address or incidents.append(request.url))
        page.on("console", lambda message: incidents.append(message.text))
        page.on("pageerror", lambda error: incidents.append(str(error)))
        page.goto(address, timeout=120_000)
        return page

    yield opened
    context.close()
    assert incidents == []


def test_the_page_has_each_part_in_light_and_dark(project, open_report):
    page = open_report(SAMPLE, "--key", SAMPLE_KEY, "-o", "page.html")
    expect(page.locator("main > :first-child h1")).to_contain_text("exited with code 0")
    expect(page.locator("header")).to_contain_text("intact")
    expect(page.locator("h2")).to_have_text(
        ["Workspace", "What was allowed", "Containment checks", "Timeline", "Tokens", "Output"]
    )
    expect(page.locator(".added", has_text='print("hello")')).to_be_visible()
    page.get_by_label("status").select_option("refused")
    expect(page.locator(".moment")).to_have_count(2)
    page.get_by_label("kind").select_option("egress")
    page.locator(".moment").click()
    expect(page.locator(".moment pre")).to_contain_text('"reason": "not_listed"')
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_a_page_of_100000_events_draws_one_screen_and_finds_one_refusal(project, open_report):
    run = shutil.copytree(SAMPLE, project.path / "large")
    event = {"event": "egress", "timestamp_utc": "2026-01-01T00:00:00.000Z", "method": "GET", "port": 80}
    (run / "events.jsonl").write_text(
        "".join(json.dumps(event | {"host": f"n{n}.test", "allowed": n != 77777}) + "\n" for n in range(100_000))
    )
    page = open_report(run, "--key", SAMPLE_KEY)
    expect(page.locator("h1")).to_contain_text("the record fails its check")
    expect(page.locator("output")).to_contain_text("100 of 100,000")
    assert page.locator("*").count() < 2000
    page.get_by_role("button", name="Later").click()
    expect(page.locator(".moment").first).to_contain_text("n100.test")
    page.get_by_label("text").fill("N77777.")
    expect(page.locator(".moment.refused")).to_have_count(1)


@pytest.mark.docker
def test_what_a_hostile_workload_writes_stays_text(project, scripted, open_report):
    project.spec('[workspace]\npath = "."\n' + scripted().table('tools = ["echo"]'))
    result = project.python(
        f"""
        evil = {EVIL!r}
        name = evil.replace("/", "|")
        print(evil)
        for folder in ("/sandbox-output", "/sandbox-work"):
            write(f"{{folder}}/{{name}}", evil)
            open(folder.encode() + b"/bad-\\x9b2J", "w").write("x")
        os.mkfifo(f"/sandbox-output/fifo-{{name}}")
        call_sidecar("echo", **{{evil: evil}})
        call_sidecar(evil)
        """
    )
    assert result.code == 0, result.err
    assert project.call("runs", "verify").code == 0
    views = {
        flag: project.call("runs", *flag.split()).out for flag in ("list", "show", "show --json", "show --markdown")
    }
    for text in [result.err, *views.values()]:
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text), text
    assert ["\\x1b[2J" in text for text in (result.err, views["show"])] == [True, True]
    html = MarkdownIt("gfm-like", {"linkify": False}).render(views["show --markdown"])
    assert set(re.findall(r"<(\w+)", html)) == {"h3", "ul", "li", "strong", "code"}
    assert "&lt;script&gt;" in html

    page = open_report()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    expect(page.locator("pre", has_text="window.owned=1</script><img").nth(4)).to_be_visible()
    assert (page.evaluate("window.owned"), page.locator("script").count(), page.locator("img, a").count()) == (
        None,
        3,
        0,
    )
    assert not re.search("[\x1b\x9b\u202e]", page.inner_text("body"))


def test_an_agents_commands_are_listed_with_their_results_as_text(project, open_report):
    run = shutil.copytree(SAMPLE, project.path / "agent")
    events = [
        {"event": "action_intent", "call": "1", "tool": "Bash", "subject": "make test", "arguments": EVIL},
        {"event": "action_result", "call": "1", "success": False, "exit_code": 2, "result": EVIL + "\n1 failed\n"},
    ]
    (run / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    page = open_report(run, "--key", SAMPLE_KEY)
    expect(page.locator(".action summary span")).to_have_text(["exit 2", "Bash", "make test", "1 failed"])
    page.locator(".action").click()
    expect(page.locator(".action pre", has_text="window.owned=1</script>")).to_have_count(2)
    assert page.evaluate("window.owned") is None
