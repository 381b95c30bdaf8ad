"""Each page at both widths and in both themes. Their pictures go to $SHOTS, to be looked at."""

import io
import os
from pathlib import Path

import pytest
from PIL import Image

from browser import DESK, PHONE
from consoles import Console, Replay, end_of, real_id, troubled_host

SHOTS = Path(os.environ.get("SHOTS", "build/console"))
PAGES = {"now": "/", "runs": "/runs", "groups": "/runs?by=task", "new": "/new", "build": "/run/",
         "agent": "/run/", "hostile": "/run/", "lossy": "/run/lossy", "long": "/run/" + "n" * 63}
# Text whose contrast with its background is under WCAG's 4.5.
FAINT = """
    const light = color => color.match(/[\\d.]+/g).slice(0, 3).map(each => each / 255)
        .map(each => each <= 0.04045 ? each / 12.92 : ((each + 0.055) / 1.055) ** 2.4)
        .reduce((sum, each, place) => sum + each * [0.2126, 0.7152, 0.0722][place], 0.05);
    const behind = each => getComputedStyle(each).backgroundColor.startsWith("rgb(")
        ? getComputedStyle(each).backgroundColor : behind(each.parentElement);
    return [...document.querySelectorAll("body *")].filter(each => each.checkVisibility() &&
        !each.childElementCount && each.innerText &&
        Math.abs(Math.log(light(getComputedStyle(each).color) / light(behind(each)))) <
        Math.log(4.5)).map(each => each.innerText)
"""


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    top = tmp_path_factory.mktemp("two")
    log = Replay(top / "state")
    log.play()
    console = Console(top, log.state, troubled_host(top / "troubled").state)
    yield console
    console.stop()
    log.close()


@pytest.mark.parametrize("name", PAGES)
def test_it_fits_and_can_be_read(page, two_hosts, name):
    SHOTS.mkdir(parents=True, exist_ok=True)
    page.open(two_hosts, PAGES[name] + (real_id(name) if PAGES[name] == "/run/" else ""))
    for width in (DESK, PHONE):
        for theme in ("light", "dark"):
            page.emulate(width, theme, height=1500)
            page.driver.save_screenshot(str(SHOTS / f"{name}-{width}-{theme}.png"))
            assert page.script(FAINT) == []
    page.script("document.querySelectorAll('details').forEach(more => more.open = true)")
    for width in (320, PHONE, 780, 1030, DESK):
        page.emulate(width)
        assert page.script("return document.documentElement.scrollWidth") == width
        assert page.script("return [...document.querySelectorAll('section')].filter(each => "
                           "each.scrollWidth > each.clientWidth).map(each => each.id)") == [], width

    nodes = page.driver.execute_cdp_cmd("Accessibility.getFullAXTree", {})["nodes"]
    named = ("link", "button", "textbox", "combobox", "checkbox", "table", "region", "heading")
    assert [node for node in nodes if not node["ignored"] and node["role"]["value"] in named
            and not node["name"]["value"]] == []
    assert len(page.texts("h1")) == 1


def test_the_manuals_picture(page, replay, serve):
    replay.play(before=end_of("agent"))
    page.emulate(height=720)
    page.open(serve(replay.state))
    page.shows("#status", "live")
    page.shows("#denials", "trip: kill")
    picture = Path(os.environ.get("PICTURE") or SHOTS / "console.png")
    picture.parent.mkdir(parents=True, exist_ok=True)
    shot = Image.open(io.BytesIO(page.driver.get_screenshot_as_png())).convert("RGB")
    shot.quantize(256, dither=Image.Dither.NONE).save(picture, optimize=True)
    assert picture.stat().st_size < 100_000
