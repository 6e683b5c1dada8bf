"""The console in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.gateway import SEAMGATE
from tests.support.records import event, feedback, message, resume
from tests.support.secrets import github_token

MARKUP = (
    "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
    '</pre><a href="javascript:void(0)">link</a><style>*{display:none}</style>'
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Run tests/interop/install chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, gateway):
    """Opens the console. Its page may ask nothing of anybody else, and may log no complaint."""
    command = [*SEAMGATE, "console", "--config", str(gateway.config)]
    requests, complaints = [], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as console:
        url = re.search(r"http\S+", console.stdout.readline())[0]
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda line: complaints.append(line.text))
        page.on("pageerror", complaints.append)
        yield lambda: page.goto(url) and page
        page.close()
        console.terminate()
    assert {request.startswith(url) for request in requests} == {True}
    assert not complaints
    assert not (gateway.directory / "console-token").exists()


def test_the_page_shows_what_left_and_what_would(visit, gateway, collector):
    gateway.send(message(0), feedback(1), message(2, f"my token is {github_token()}"))
    gateway.drain()

    page = visit()

    expect(page.locator("#mode")).to_have_text("FEEDBACK_ONLY")
    expect(page.locator("#exporters")).to_contain_text(f"Healthy{collector.endpoint}")
    expect(page.locator("#counts dd")).to_have_text(["3", "1", "2", "0", "0"])
    expect(page.locator("#chart polyline")).to_have_count(3)
    expect(page.locator("#transcript > :not(.context)")).to_contain_text(
        ["2 records sent", "Consent ends at seq 1", "my token is"]
    )
    expect(page.locator("#transcript mark")).to_have_text("[REDACTED:github-token]")
    expect(page.locator("#ledger tr")).to_contain_text("on feedback at seq 1")


def test_it_follows_the_gateway(visit, gateway, collector):
    gateway.send(message(0))
    page = visit()
    expect(page.locator(".boundary")).to_contain_text("No consent yet")

    collector.answer = lambda received: 401
    gateway.send(feedback(1))
    expect(page.locator("#exporters")).to_contain_text("Failing")
    expect(page.locator("#warnings")).to_contain_text("401")
    page.click("#reload")
    expect(page.locator("#transcript")).to_contain_text("2 records may leave")

    gateway.halt()
    expect(page.locator("#running")).to_have_text("Gateway not running")


def test_a_long_session_and_its_earlier_run_open_on_request(visit, gateway):
    gateway.send(message(0, "yesterday"), resume(1), *map(message, range(2, 251)))
    page = visit()
    expect(page.locator("#session-summary")).to_contain_text("250 records, and 1 of earlier runs")
    expect(page.locator(".entry")).to_have_count(200)

    page.click("#transcript .more")
    expect(page.locator(".entry")).to_have_count(250)
    page.check("#local-too")

    expect(page.locator(".entry.local")).to_contain_text("yesterday")


def test_record_text_is_never_markup(visit, gateway):
    body = {"text": f"{MARKUP}\x1b[2J\u202e", MARKUP: MARKUP[:40], "long": "w" * 5000}
    hostile = {"session": MARKUP, "user": MARKUP}
    gateway.send(feedback(0, **hostile), event(1, MARKUP, body, **hostile))
    gateway.drain()

    page = visit()
    page.fill("#sample", MARKUP)

    for place in (".session b", ".kind", ".entry pre >> nth=0", "#ledger td.id >> nth=0"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("#redacted")).to_have_text(MARKUP)
    expect(page.locator("#transcript")).to_contain_text(r"\u001b[2J\u202e")
    page.click("#discard")
    expect(page.locator("#confirm-text")).to_contain_text(MARKUP)
    expect(page.locator("body :is(img, script, a, style)")).to_have_count(0)
    assert page.title() == "seamgate"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_box_marks_what_the_rules_find(visit):
    page = visit()
    page.fill("#sample", f"use {github_token()}")

    expect(page.locator("#redacted mark")).to_have_text("[REDACTED:github-token]")
    expect(page.locator("#fired")).to_have_text("github-token 1")


def test_discard_asks_and_then_erases(visit, gateway):
    gateway.send(message(0, "a private remark"), message(0, session="other"))
    page = visit()
    page.click(".session:has-text('s-1')")
    page.click("#discard")
    page.click("#keep")
    assert b"a private remark" in gateway.files()

    page.click("#discard")
    page.click("#erase")

    expect(page.locator("#transcript")).to_have_text("Erased 1 record of s-1.")
    expect(page.locator(".session b")).to_have_text(["other"])
    assert b"a private remark" not in gateway.files()
