"""The first page, while the log grows and while the console comes and goes."""

import signal
import time

import pytest
from selenium.webdriver import ActionChains, Keys

from consoles import denial_of, end_of, real_id

ROWS = "#denials tbody tr"
# The time of the first frame that is painted with a row of that run.
WATCH = """
    const seen = () => document.querySelector(`#denials a[href*="${arguments[0]}"]`);
    const look = () => seen() ? setTimeout(() => window.seenAt = Date.now())
                              : requestAnimationFrame(look);
    look();
"""


@pytest.fixture
def console(page, replay, serve):
    """Now, just before the run `build` draws its first denial."""
    replay.play(before=denial_of("build"))
    started = serve(replay.state)
    page.open(started)
    page.shows("#status", "live")
    return started


def test_from_a_live_denial_to_its_run_and_its_process(page, replay, console):
    page.shows("#live", "build")
    assert not any("build" in row for row in page.texts(ROWS))
    page.script(WATCH, real_id("build"))
    written = time.time()
    denial = replay.step()
    delay = page.until(lambda: page.script("return window.seenAt")) / 1000 - written
    print(f"on screen after {delay * 1000:.0f} ms")
    assert delay < 1
    target, process = denial.target.decode(), f"cat {denial.actor.pid}"
    assert f"build denied read {target} {process}" in page.texts(ROWS)[0]

    page.click(process, within=ROWS)
    page.shows("#heading", "build", "live", "1 denial")
    page.shows(":target", f"{denial.actor.pid} /usr/bin/cat", f"denied read {target}")
    assert page.focused() == page.find(":target") and 0 < page.top_of(page.focused()) < 780
    page.shows(ROWS, target, "Decided by default", f"To allow it files.read: {target}")

    replay.play()
    page.shows("#heading", "failed (3)", "6 denials", "records verify")
    assert page.focused() == page.find(":target")


def test_a_run_moves_from_live_to_ended(page, replay, console):
    page.shows("#live", "build")
    replay.play(before=end_of("survey"))
    page.shows("#ended tr", "build", "failed (3)")
    assert "build" not in page.texts("#live")[0]
    page.shows(ROWS, "survey", "would deny")


def test_a_trip_comes_first(page, replay, console):
    replay.play(before=denial_of("agent"))
    page.shows(ROWS, "tripped", "trip: kill", "answers.txt")
    page.shows("#attention", "1 trip in the last hour")
    page.click("tripped", within="#attention")
    page.shows("#warnings", "trip: kill", "set off files.deny:")


def test_updates_leave_the_focus_and_its_row_in_place(page, replay, console):
    link = page.tab_to("#denials .name")
    rows, top = page.texts(ROWS), page.top_of(link)
    replay.play()
    page.shows("#denials .held", "new, held while you read")
    page.shows("#ended", "hostile")
    assert page.focused() == link and page.texts(ROWS) == rows
    assert abs(page.top_of(link) - top) < 1
    page.tab_to("#live header a")
    page.shows(ROWS, "session")


def test_rows_do_not_move_from_under_the_pointer(page, replay, console):
    rows = page.texts(ROWS)
    ActionChains(page.driver).move_to_element(page.find("#denials .name")).perform()
    replay.step()
    page.shows("#denials .held", "1 new")
    assert page.texts(ROWS) == rows
    ActionChains(page.driver).move_to_element(page.find(".brand")).perform()
    page.shows(ROWS, "build")


def test_pause_and_resume(page, replay, console):
    rows = page.texts(ROWS)
    page.tab_to("#denials button").send_keys(Keys.SPACE)
    page.shows("#status", "paused")
    replay.step()
    page.shows("#denials .held", "1 new")
    assert page.texts(ROWS) == rows
    page.press(Keys.SPACE)
    page.shows(ROWS, "build")


def test_it_reconnects_and_has_what_it_missed(page, replay, console):
    rows = page.texts(ROWS)
    console.stop()
    page.shows("#status", "disconnected")
    page.shows("#trouble", "not answering", "This page is as it was at")
    assert page.texts(ROWS) == rows and page.texts("main .good") == []
    replay.step()
    console.start()
    page.shows(ROWS, "build")
    page.shows("#status", "live")
    assert page.texts(ROWS)[1:] == rows and page.texts("#trouble p") == []


def test_a_console_that_falls_silent_is_not_taken_for_a_quiet_host(page, replay, console):
    console.process.send_signal(signal.SIGSTOP)
    try:
        page.shows("#status", "disconnected")
    finally:
        console.process.send_signal(signal.SIGCONT)
    page.shows("#status", "live")


def test_a_link_to_a_run_waits_for_it(page, replay, console):
    page.open(console, f"/run/{real_id('survey')}", ready="h1")
    page.shows("main", "No such run")
    replay.play()
    page.shows("#warnings", "Audit mode")


def test_one_runs_denials_leave_room_for_the_others(page, replay, console):
    replay.play(before=denial_of("session"))
    page.shows(ROWS, "hostile", "Earlier denials of this run")
    page.shows(ROWS, "trip: kill")
    assert sum("hostile" in row for row in page.texts(ROWS)) == 4
