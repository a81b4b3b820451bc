"""The page as Chromium shows it."""

import re
import time

import pytest

from josh_units.store.health import STATES
from josh_units.text.times import DAY, to_utc_text
from tests.site import Site
from tests.web import showcase

MARKUP = "</dd><img src=x onerror=alert(1)><script>alert('&amp;')</script>{{ 7*7 }}"
IS_TOO_WIDE = "document.documentElement.scrollWidth > innerWidth"
# WCAG's ratio between an element's text and the nearest background behind it.
CONTRAST = """(() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  let behind = e;
  while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)")
    behind = behind.parentElement;
  const pair = [getComputedStyle(e).color, getComputedStyle(behind).backgroundColor].map(light);
  return Math.max(...pair) / Math.min(...pair);
})()"""


def written(site, *options):
    file = site.folder / "status.html"
    site.cli("dashboard", "--output", file, *options)
    return file


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    # A zone without clock changes, so that every day of the year has its 02:00.
    return showcase.every_state(Site(tmp_path_factory.mktemp("shown")), "Asia/Tokyo")


@pytest.fixture(scope="module")
def page(shown):
    return written(shown)


def cell(browser, source, selector, expression="e.textContent.trim()"):
    return browser.each(f'tr[data-source="{source}"] {selector}', expression)


@pytest.mark.parametrize("scripts", [True, False])
def test_every_state_shows_as_in_status_worst_first(browser, shown, page, scripts):
    browser.open(page.as_uri(), scripts=scripts)
    rows = browser.each("tbody tr", "[e.dataset.source, e.dataset.state]")
    assert rows == [list(pair) for pair in shown.states().items()]
    assert tuple(dict.fromkeys(state for _, state in rows)) == STATES
    assert browser.each("h1") == ["5 of 12 sources need attention"]
    assert all(browser.each("tbody tr, .chart", "e.checkVisibility()"))
    assert browser.each("#filter", "e.checkVisibility()") == [scripts]


def test_it_loads_nothing_and_breaks_no_rule_of_its_own(browser, page):
    browser.open(page.as_uri())
    assert (browser.requests, browser.complaints) == ([page.as_uri()], [])


def test_a_row_has_the_mode_beside_the_last_run(browser, page):
    browser.open(page.as_uri())
    assert cell(browser, "district-maps", "th small") == ["Manual, last run 4d ago, OK"]
    assert cell(browser, "hearings", "th small") == ["Paused 1d ago; last run 1d ago, OK"]
    assert cell(browser, "legislators", ".next small")[0].endswith(" 02:00")


def test_the_strip_has_runs_and_skips_in_order_and_the_line_has_durations(browser, page):
    browser.open(page.as_uri())
    marks = cell(browser, "bills", ".runs i", "e.className")
    assert marks == ["good"] * 9 + ["skip"] + ["good"] * 13 + ["busy"]
    assert cell(browser, "bills", ".skip", "e.title")[0].endswith("1 tick skipped (lock held)")
    assert cell(browser, "bills", "polyline", "e.points.length") == [22]


def test_cells_without_data_are_empty(browser, page):
    browser.open(page.as_uri())
    assert cell(browser, "treaties", ":is(.runs, .took)", "e.innerHTML") == ["", ""]
    assert cell(browser, "district-maps", ".next", "e.innerHTML") == [""]


def test_no_two_states_or_marks_differ_by_colour_alone(browser, page):
    browser.open(page.as_uri())
    assert len(set(browser.each(".state span"))) == len(STATES)
    shapes = browser.each(".state use", "document.querySelector(e.href.baseVal).innerHTML")
    assert len(set(shapes)) == len(STATES)
    assert len(set(browser.each(".key i", "e.offsetHeight"))) == 4


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_in_light_and_dark(browser, page, scheme):
    browser.open(page.as_uri(), scheme=scheme)
    red = int(re.search(r"\d+", browser.each("body", "getComputedStyle(e).backgroundColor")[0])[0])
    assert (red > 128) == (scheme == "light")
    assert min(browser.each("h1, p, a, b, small, code, th, .state span", CONTRAST)) >= 4.5


def test_the_timeline_names_the_worst_pile_up(browser, page):
    browser.open(page.as_uri())
    assert re.fullmatch(
        r"Pile-up of 5 at \w+ 02:00 bills, federal-register, legislators, roll-calls, treaties",
        browser.each(".piles li")[0],
    )


def test_an_old_copy_says_that_it_is_stale(browser, page, tmp_path):
    browser.open(page.as_uri(), scripts=False)
    assert re.fullmatch(r"\w+ \d+ \w+ \d{4}, [\d:]{8} JST", browser.each("time")[0])
    for age, warnings in ((0, []), (3.5 * DAY, ["3 days"])):
        made = f'datetime="{to_utc_text(time.time() - age)}"'
        (copy := tmp_path / f"{age}.html").write_text(
            re.sub('datetime="[^"]+"', made, page.read_text())
        )
        browser.open(copy.as_uri())
        assert browser.each("#stale:not([hidden]) b") == warnings


@pytest.mark.parametrize("width", [320, 375, 768, 941, 1280])
def test_long_text_fits_any_width(browser, site, width):
    name = "W" * 64
    site.install(f'[source.{name}]\nschedule = "* * * * *"\ncommand = "echo {"x" * 300}"')
    site.sql(
        "INSERT INTO ingestion_runs (source, status, finished_at) VALUES (?, 'failed', ?)",
        *(name, to_utc_text(time.time() + 3000)),
    )
    browser.open(written(site, "--details").as_uri(), width=width)
    assert not browser.value(IS_TOO_WIDE)
    assert max(browser.each("tbody tr *", "e.getBoundingClientRect().right")) < width


def test_users_text_stays_text(browser, site):
    site.install(f'[source.a]\ncommand = "echo {MARKUP}"\ndescription = "{MARKUP}"')
    site.cli("pause", "a", "--reason", MARKUP)
    site.sql(
        "INSERT INTO ingestion_runs (source, status, actor, error) VALUES ('a', 'failed', ?, ?)",
        *(MARKUP, f"{MARKUP}\n\u202eend"),
    )
    browser.open(written(site, "--details").as_uri())
    texts = [MARKUP, f"echo {MARKUP}", "_josh-units", MARKUP, f"{MARKUP}\n\\u202eend"]
    assert browser.each("dd") == texts
    assert MARKUP in cell(browser, "a", "th small")[0]
    assert (browser.each("img, main script"), browser.complaints) == ([], [])


def test_a_thousand_sources_can_be_filtered_and_jumped_through(browser, site):
    page = written(showcase.crowd(site, 1000))
    assert page.stat().st_size < 3_000_000
    browser.open(page.as_uri(), width=375)
    assert len(browser.each("tbody tr", "0")) == 1000
    assert not browser.value(IS_TOO_WIDE)
    assert all(browser.each("nav a", "!!document.querySelector(e.hash)"))
    browser.type("#filter", "FEED-099")
    visible = browser.each("tbody tr:not([hidden])", "e.dataset.source")
    assert sorted(visible) == [f"feed-099{digit}" for digit in range(10)]
    assert browser.each("#shown") == ["10 of 1000"]
