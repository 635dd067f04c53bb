"""`check --html`, in headless Chromium where one is installed."""

import shutil

import pytest

from ..support.common import FIXTURES, TOOLS, assistant, native
from ..transcripts.test_files import REPLY, USER, lines

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
HOSTILE = "\"'></pre></script><img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>\x1b[2J"


def record(name, arguments, model="small", text="Hi."):
    messages = [{**USER, "content": text}, assistant(native(name, arguments)), {**REPLY, "content": text}]
    return {"messages": messages, "tools": TOOLS, "model": model}


@pytest.fixture
def report(cli, tmp_path):
    def write(*records):
        (tmp_path / "log.jsonl").write_text(lines(*records), encoding="utf-8")
        cli("check", tmp_path / "log.jsonl", "--html", tmp_path / "report.html")
        return tmp_path / "report.html"

    return write


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    asked = []

    def go(path, **options):
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        return page

    yield go
    assert {url.rsplit("/", 1)[1] for url in asked} == {"report.html"}


MIXED = [
    record("get_weather", '{"city": "Oslo"}', "large"),
    record("get_weather", '{"city": ["Oslo"]}'),
    record("get_weather", "{}"),
    record("wether", "{}"),
]


def test_it_answers_from_the_top(report, visit):
    page = visit(report(*MIXED))
    assert page.inner_text("h1") == "3 of 4 calls failed (75.0%)"
    tools, parameters, models = (it.split() for it in page.locator(".bars").all_inner_texts())
    assert (tools[:4], parameters, models) == (
        ["get_weather", "2", "of", "3"],
        ["get_weather.city", "2"],
        ["small", "3", "of", "3"],
    )


def test_filters_and_examples_work_by_keyboard(report, visit):
    page = visit(report(*MIXED))
    shown = page.locator("details:visible")
    assert shown.count() == 3
    page.get_by_role("link", name="unknown_tool").press("Enter")
    assert [it.get_attribute("data-tool") for it in shown.all()] == ["wether"]
    page.get_by_role("link", name="get_weather").press("Enter")
    assert (shown.count(), page.inner_text("output")) == (2, "2 shown")
    page.focus("select[name=code]")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    wrote, read, _ = page.locator("details[open] .meant pre").all_inner_texts()
    assert (wrote, "expected a string" in read) == ('{"city": ["Oslo"]}', True)


def test_dark_mode(report, visit):
    light, dark = (
        visit(report(*MIXED), color_scheme=scheme).evaluate("getComputedStyle(document.querySelector('h1')).color")
        for scheme in ("light", "dark")
    )
    assert int(light[4:].split(",")[0]) < 128 < int(dark[4:].split(",")[0])


def test_text_from_the_log_stays_text(report, visit):
    path = report(record(HOSTILE, HOSTILE, HOSTILE, HOSTILE), record("get_weather", {HOSTILE: HOSTILE}))
    page = visit(path)
    assert (page.title(), page.locator("img").count(), page.locator("script").count()) == ("Tool calls checked", 0, 1)
    assert HOSTILE[:-4] in page.text_content("main")
    assert b"\x1b" not in path.read_bytes()


def test_its_size_does_not_grow_with_the_log(report):
    few, many = (report(*(record(f"tool{n}", "{}") for n in range(count))).stat().st_size for count in (100, 1000))
    assert many < 1.05 * few


def test_it_is_not_written_over_a_log(cli, tmp_path):
    log = shutil.copy(FIXTURES / "logs/codex.jsonl", tmp_path)
    assert cli("check", log, "--html", log)[0] == 2
    assert cli("check", log)[0] == 0
