"""A workload's text stays text. The fixture `page` checks the content security policy."""

import re

import pytest

from consoles import real_id

IMAGE = "<img src=x onerror=alert(1)>"
NAMES = [IMAGE, r"\x1b[2J\x1b]0;title\x07", r"a\u{202e}gnp.exe",
         r"""\u{fffd}\u{fffd}"'`$(x)\n@channel""", r"=1+1 <script>alert(2)<\script>"]


@pytest.mark.parametrize("path, names", [("/", NAMES[1:]), ("/runs?q=hostile", NAMES[:4]),
                                         ("/new?q=hostile", NAMES), ("/run/ID", NAMES)])
def test_hostile_names_are_text(page, whole, path, names):
    page.open(whole, path.replace("ID", real_id("hostile")))
    page.script("document.querySelectorAll('details').forEach(more => more.open = true)")
    page.shows("main", *names)
    assert page.script("return document.querySelector('main :is(img, script)')") is None
    # Not in a title or an accessible name either.
    everything = page.script("""return document.title + document.body.textContent +
        [...document.querySelectorAll("*")].map(each => each.title + each.ariaLabel).join()""")
    assert not re.search("[\x1b\x07\u202e]", everything)


def test_a_hostile_label_is_a_filter_like_any_other(page, whole):
    page.open(whole, "/runs?by=task")
    page.click(IMAGE)
    page.click(NAMES[2], within="#results tbody")
    page.follow(page.find("button.primary").click)
    assert page.texts(".chosen") == [f"odd2={NAMES[2]}"]
    assert page.texts("#results .name") == ["hostile"]


@pytest.mark.parametrize("path", ["/runs?since=%s", "/runs?by=%s", "/new?kind=%s", "/run/%s"])
def test_a_hostile_address_is_text(page, whole, path):
    page.open(whole, path % "%3Cimg%20src=x%20onerror=alert(1)%3E", ready="#listing, h1 + .empty")
    assert page.script("return document.querySelector('main img')") is None


def test_the_policy_is_in_force_and_a_breach_would_be_noticed(page, whole):
    page.open(whole)
    page.script("try { document.body.innerHTML = '<b>' } catch {}")
    page.script("document.body.setAttribute('style', 'display: none')")
    said = " ".join(page.complaints())
    assert "TrustedHTML" in said and "style-src" in said and page.texts("#hosts")
