"""Runs, groups and what is new."""

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from consoles import real_id

NAMES = "#results .name"


def test_search_by_label_with_the_keyboard_alone(page, whole):
    page.open(whole)
    page.follow(lambda: page.tab_to("nav [href='/runs']").send_keys(Keys.ENTER))
    page.tab_to(".skip").send_keys(Keys.ENTER)
    page.tab_to("[name=label]")
    page.follow(lambda: page.press("task=sort", Keys.ENTER))
    assert page.address() == "/runs?label=task%3Dsort"
    assert page.texts(NAMES) == ["sort-odd", "sort-3", "sort-2", "sort-1"]
    page.follow(lambda: page.tab_to(NAMES).send_keys(Keys.ENTER))
    assert page.address() == f"/run/{real_id('sort-odd')}"
    page.tab_to("#denials .process").send_keys(Keys.ENTER)
    assert "/usr/bin/cat" in page.focused().text and "denied" in page.focused().text


def test_an_address_fills_the_form_and_the_form_keeps_it(page, whole):
    page.open(whole, "/runs?label=suite%3Dnightly&outcome=failed%2Ctimeout&sort=name")
    assert page.texts(NAMES) == ["build", "slow"]
    page.find("[name=denied]").click()
    page.follow(page.find("button.primary").click)
    assert page.texts(NAMES) == ["build"]
    assert set(page.address().split("?")[1].split("&")) == {
        "label=suite%3Dnightly", "outcome=failed%2Ctimeout", "sort=name", "denied=1"}
    page.click("suite=nightly", within="form")
    assert "label" not in page.address()


def test_sorting_and_paging(page, whole):
    page.open(whole, "/runs?label=task%3Dsort&limit=3")
    page.click("Run", within="thead")
    assert page.texts(NAMES) == ["sort-1", "sort-2", "sort-3"]
    assert page.texts("[aria-sort=ascending]") == ["Run"]
    page.click("Next")
    assert page.texts(NAMES) == ["sort-odd"] and page.texts(".pager") == ["Previous 4 to 4 of 4"]
    page.click("Run", within="thead")
    assert page.texts(NAMES) == ["sort-odd", "sort-3", "sort-2"]


def test_groups_show_which_task_draws_the_denials(page, whole):
    page.open(whole, "/runs", ready="option[value=task]")
    Select(page.find("[name=by]")).select_by_value("task")
    page.follow(page.find("button.primary").click)
    counts = [int(text) for text in page.texts("td[data-title=Denials]")]
    assert counts == sorted(counts, reverse=True) and "build" in page.texts(NAMES)[:2]
    page.click("sort", within="#results")
    assert len(page.texts(NAMES)) == 4


def test_new_finds_the_odd_run(page, whole):
    page.open(whole, "/new?label=task%3Dsort")
    assert page.texts(NAMES) == ["sort-odd"]
    page.shows(".odd tr", "program", "/usr/bin/id", "3 earlier runs")
    page.shows(".odd tr", "denied", "answers.txt")


def test_no_match_and_a_bad_filter_say_so(page, whole):
    page.open(whole, "/runs?label=task%3Dnone")
    page.shows("#results", "No run matches")
    page.open(whole, "/runs?since=yesterweek", ready="#listing")
    page.shows("#listing[role=alert]", "yesterweek")
