"""Signing in, and pages with nothing to show."""

import json

from selenium.webdriver import Keys

from consoles import real_id


def test_a_shared_link_asks_for_the_token_and_then_opens(page, replay, serve):
    replay.play()
    console, path = serve(replay.state), f"/run/{real_id('build')}"
    page.driver.get(console.url + path)
    page.shows("main", "This console needs its token")
    page.press("wrong", Keys.ENTER)
    page.shows("#status", "That token is not this console's")
    assert "build" not in page.texts("body")[0]
    page.find("#token").clear()
    page.follow(lambda: page.find("#token").send_keys(console.token, Keys.ENTER))
    page.shows("h1", "build")
    assert page.address() == path


def test_the_token_leaves_the_address(page, whole):
    for _ in ("signing in", "signed in"):
        page.open(whole, "/runs?denied=1")
        assert page.address() == "/runs?denied=1"


def test_an_open_page_asks_for_a_new_token(page, replay, serve):
    console = serve(replay.state)
    page.open(console)
    console.stop()
    console.token = console.token[::-1]
    console.start()
    page.shows("main", "That token is not this console's")


def test_an_empty_log(page, replay, serve):
    console = serve(replay.state)
    page.open(console)
    page.shows("main", "have no denial", "No sandbox is running", "No run has ended yet")
    page.open(console, "/runs")
    page.shows("main", "The log has no runs yet")
    page.open(console, "/new")
    page.shows("main", "Nothing on record is new")


def test_a_list_waits_for_the_index(page, whole):
    """So small a log is indexed at once, so the browser is given the documented answer."""
    body = json.dumps({"error": "indexing", "indexing": {"percent": 42}})
    added = page.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": """{
        const real = fetch;
        window.fetch = async (path, options) => path.startsWith("/api/runs") && !window.indexed
            ? new Response('%s', {status: 503}) : real(path, options);
    }""" % body})
    page.open(whole, "/runs", ready="#trouble p")
    page.driver.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", added)
    page.shows("body", "indexing the log (42%)", "Loading…")
    page.script("window.indexed = true")
    page.shows("#results", "sort-odd")
    assert page.texts("#trouble p") == []
