"""The page as Chromium shows it."""

import re
import time

import pytest

from josh_units.schedule.zones import local_time
from josh_units.text.times import DAY, HOUR, stored_time, to_utc_text
from josh_units.web.page import BADGES
from tests.health.helpers import add_run, ago
from tests.needs import wait_for
from tests.site import Site
from tests.web import showcase
from tests.web.test_server import serving

# In one worker, so that one browser is started.
pytestmark = [pytest.mark.both_engines, pytest.mark.slow, pytest.mark.xdist_group("browser")]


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
    assert shown.states() == showcase.STATES
    assert dict(rows) == showcase.STATES | {"amendments": "waiting"}
    assert tuple(dict.fromkeys(state for _, state in rows)) == BADGES
    assert browser.each("h1") == ["6 of 14 sources need attention"]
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
    assert len(set(browser.each(".state span"))) == len(BADGES)
    shapes = browser.each(".state use", "document.querySelector(e.href.baseVal).innerHTML")
    assert len(set(shapes)) == len(BADGES)
    assert len(set(browser.each(".key i", "e.offsetHeight"))) == 4


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_in_light_and_dark(browser, page, scheme):
    browser.open(page.as_uri(), scheme=scheme)
    red = int(re.search(r"\d+", browser.each("body", "getComputedStyle(e).backgroundColor")[0])[0])
    assert (red > 128) == (scheme == "light")
    assert min(browser.each("h1, p, a, b, small, code, th, span, summary", CONTRAST)) >= 4.5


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
    assert browser.value("scrollTo(0, 400), scrollY") == 400
    assert browser.each("#stale", "e.getBoundingClientRect().top") == [0]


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
    site.install(f'[source.a]\ncommand = "echo # {MARKUP}"\ndescription = "{MARKUP}"')
    site.cli("pause", "a", "--reason", MARKUP)
    site.sql(
        "INSERT INTO ingestion_runs (source, status, actor, error) VALUES ('a', 'failed', ?, ?)",
        *(MARKUP, f"{MARKUP}\n\u202eend"),
    )
    browser.open(written(site, "--details").as_uri())
    texts = [MARKUP, f"echo # {MARKUP}", "_josh-units", MARKUP, f"{MARKUP}\n\\u202eend"]
    assert browser.each("dd") == texts
    assert browser.each("samp") == [f"Run 1\n{texts[-1]}"]
    assert MARKUP in cell(browser, "a", "th small")[0]
    assert (browser.each("img, main script"), browser.complaints) == ([], [])


@pytest.mark.sqlite
def test_a_thousand_sources_can_be_filtered(browser, site):
    page = written(showcase.crowd(site, 1000))
    assert page.stat().st_size < 3_000_000
    browser.open(page.as_uri(), width=375)
    assert len(browser.each("tbody tr", "0")) == 1000
    assert not browser.value(IS_TOO_WIDE)
    browser.type("#filter", "FEED-099")
    visible = browser.each("tbody tr:not([hidden])", "e.dataset.source")
    assert sorted(visible) == [f"feed-099{digit}" for digit in range(10)]
    assert browser.each("#shown") == ["10 of 1,000"]


def visible(browser):
    return browser.each("tbody tr:not([hidden])", "e.dataset.source")


def test_without_scripts_a_count_leads_to_its_rows(browser, page):
    browser.open(page.as_uri(), scripts=False)
    assert browser.each("nav a", "document.querySelector(e.hash).id") == [
        "sources",
        *(f"state-{badge}" for badge in BADGES),
    ]


def test_a_count_filters_to_just_its_state_and_the_address_keeps_the_filter(browser, page):
    browser.open(page.as_uri())
    browser.tap("#count-paused b")
    wait_for(lambda: visible(browser) == ["hearings"])
    browser.tap("#count-ok b")
    wait_for(lambda: len(visible(browser)) == 3)
    browser.type("#filter", "roll")
    assert browser.value("location.hash") == "#state=ok&q=roll"
    browser.reload()
    assert (visible(browser), browser.each("#filter", "e.value")) == (["roll-calls"], ["roll"])
    browser.value("history.back()")
    wait_for(lambda: visible(browser) == ["hearings"])
    browser.tap("#everything")
    wait_for(lambda: len(visible(browser)) == 14)


def test_an_unhealthy_row_says_since_when_how_often_and_the_last_success(browser, page):
    browser.open(page.as_uri())
    since, failures, success = cell(browser, "crs-reports", ".trouble li")
    assert re.fullmatch(r"Since \w+ [\d:]+ \(2d ago\)", since)
    assert re.fullmatch(r"Last success \w+ [\d:]+ \(3d ago\)", success)
    assert failures == "3 failures in a row"
    assert browser.each(".trouble", "e.children.length") == [3] * 6


def test_waits_are_on_the_clock_of_the_page(browser, shown, page):
    browser.open(page.as_uri())
    (retry,) = shown.sql("SELECT queued_at FROM ingestion_queue WHERE cause = 'retry'")
    at = local_time("Asia/Tokyo", stored_time(retry["queued_at"]) + 30 * 60)
    assert cell(browser, "nominations", "th small")[0].endswith(f"2 of 4 at {at:%a %H:%M}")
    assert cell(browser, "bills", ".notes")[0].startswith("A trigger is waiting")


def test_the_marks_give_their_times_by_tap_and_by_keyboard(browser, page):
    def told(source):
        return cell(browser, source, "i", "getComputedStyle(e, '::after').content")[-1]

    browser.open(page.as_uri(), width=375)
    assert told("committees") == "none"
    browser.tap("#runs-committees")
    assert re.match(r'"\w+ [\d:]+: succeeded', told("committees"))
    for _ in ("bill-summaries", "search-index", "runs-crs-reports"):
        browser.press("Tab")
    browser.press("Enter")
    assert re.match(r'"\w+ [\d:]+: failed', told("crs-reports"))
    labels = cell(browser, "bills", "td:not(.state)", "getComputedStyle(e, '::before').content")
    assert labels == ['"Next fire"', '"Recent runs"', '"Duration"']


def test_a_tolerated_failure_is_in_the_headline_and_a_capped_count_says_so(browser, site):
    text = "\U0001f469\u200d\U0001f4bb 10\u00a0000"
    site.install(f'[source.a]\ncommand = "true"\nalert_after_failures = 3\ndescription = "{text}"')
    add_failures = """WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < ?)
        INSERT INTO ingestion_runs (source, status, finished_at)
        SELECT 'a', 'failed', '2020-06-15T12:00:00Z' FROM n"""
    site.sql(add_failures, 1)
    browser.open(written(site, "--details").as_uri())
    assert browser.each("h1") == ["1 of 1 source is failing, too few times to alert"]
    since, *rest = browser.each(".trouble li")
    assert " Jun 2020 " in since
    assert rest == ["1 failure, alerts at 3", "No success on record"]
    assert browser.each("dd")[0] == text
    site.sql(add_failures, 1200)
    browser.open(written(site).as_uri())
    assert browser.each(".trouble li")[1] == "1,000+ failures in a row"
    assert "(1,000+ in a row)" in site.json("dashboard")[0]["reason"]


@pytest.mark.sqlite
def test_a_served_page_refreshes_and_leaves_the_reader_where_they_were(browser, site):
    place = """[document.activeElement.id, document.activeElement.parentElement.open,
        Math.round(document.activeElement.getBoundingClientRect().top),
        byId("shown").textContent]"""
    with serving(site) as (port, _):
        showcase.crowd(site, 60)
        browser.open(f"http://127.0.0.1:{port}/#q=feed-00", width=375)
        browser.tap("#runs-feed-0040")
        browser.settle()
        before, made = browser.value(place), browser.each("#made", "e.dateTime")
        assert before[:2] == ["runs-feed-0040", True]
        browser.value("refresh()")
        browser.settle()
        assert browser.each("#made", "e.dateTime") > made
        assert (browser.value(place), browser.complaints) == (before, [])
        site.database.unlink()
        browser.value("refresh()")
        (warning,) = browser.each("#stale:not([hidden])", "e.innerText")
        assert re.match(r"This page is (less than a|[1-9]\d*) minutes? old and cannot be", warning)
        browser.reload()
        assert browser.each("h1") == ["The status is unavailable"]


def test_a_failed_refresh_gives_a_true_age_though_the_readers_clock_is_behind(browser, page):
    def age_after(minutes):
        browser.value(f"Date.now = () => receivedAt + {minutes} * 60000, warnIfStale()")
        return browser.each("#stale:not([hidden]) b")

    browser.open(page.as_uri())
    browser.value("byId('made').dateTime = '2999-01-01T00:00:00Z', hasRefreshFailed = true")
    assert [age_after(0), age_after(1.5)] == [["less than a minute"], ["1 minute"]]


def test_both_ends_of_a_wait_name_the_other(browser, page):
    browser.open(page.as_uri())
    assert cell(browser, "crs-reports", ".holds-up") == ["Holds up bill-summaries, search-index"]
    assert cell(browser, "bill-summaries", "th small")[0].endswith("blocked by crs-reports")
    assert cell(browser, "amendments", ".held-up-by") == ["Held up by bills"]
    assert cell(browser, "amendments", ".state") == ["Waiting"]
    assert browser.each("#count-running, #count-waiting") == ["1 Running", "1 Waiting"]


def test_a_name_leads_to_its_row_though_the_filter_hid_it(browser, page):
    browser.open(f"{page.as_uri()}#state=waiting", width=375, height=550)
    browser.tap("#source-amendments .held-up-by a")
    wait_for(lambda: "bills" in visible(browser))
    browser.settle()
    assert 0 <= browser.each("#source-bills b", "e.getBoundingClientRect().top")[0] < 550


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("manual", ["district-maps"]),
        ("on demand", ["search-index", "amendments"]),
        ("congress-api", ["bills", "amendments"]),
        ("crs-reports", ["crs-reports", "bill-summaries", "search-index"]),
        ("search-index", ["crs-reports", "search-index"]),
        ("crs blocked", ["bill-summaries", "search-index"]),
        ("Paused too long", ["lobbying"]),
        ("running", ["bills"]),
        ("wait", ["amendments"]),
    ],
)
def test_the_filter_finds_modes_pools_and_both_ends_of_a_wait(browser, page, typed, found):
    browser.open(page.as_uri())
    browser.type("#filter", typed)
    assert visible(browser) == found


def test_the_filter_takes_a_state_for_a_whole_word(browser, site):
    names = ("slowpoke", "translate", "new-members")
    site.install(
        "".join(f'[source.{name}]\ncommand = "test {name} != slowpoke"\n' for name in names)
    )
    for name in names:
        site.cli("run", name, code=int(name == "slowpoke"))
    page = written(site)
    for typed, found in (
        ("ok", ["new-members", "translate"]),
        ("late", []),
        ("new", ["new-members"]),
        ("poke", ["slowpoke"]),
    ):
        browser.open(f"{page.as_uri()}#q={typed}")
        assert visible(browser) == found


def test_failures_stand_apart_from_the_line_of_durations(browser, page):
    browser.open(page.as_uri())
    (heights,) = cell(browser, "legislators", "polyline", "[...e.points].map(p => p.y)")
    assert len(heights) == 23
    assert min(heights[:18]) - max(heights[18:]) >= 5
    assert re.fullmatch(r"usually 1\ds", cell(browser, "legislators", ".took small")[0])
    assert len(cell(browser, "crs-reports", ".cross")) == 4
    assert browser.each("tr:has(.ended-badly)", "e.dataset.source") == [
        "crs-reports",
        "nominations",
    ]


def test_a_phones_first_screen_shows_the_worst_source(browser, page):
    browser.open(page.as_uri(), width=360, height=550)
    assert cell(browser, "committees", "th", "e.getBoundingClientRect().bottom")[0] < 550


def test_the_schedule_in_words_and_the_charts_figures_need_no_mouse(browser, page):
    browser.open(page.as_uri(), width=375, scripts=False)
    assert "At 06:15 on Monday to Friday" in cell(browser, "hearings", "th")[0]
    assert not any(browser.each(".figures li", "e.checkVisibility()"))
    browser.each("#figures", "e.focus()")
    browser.press("Enter")
    assert all(browser.each(".figures li", "e.checkVisibility()"))
    figures = browser.each(".figures li")
    assert len(figures) == len(browser.each(".chart rect"))
    assert any(re.match(r"\w+ 02:00 5 sources", figure) for figure in figures)


def test_a_skip_is_a_solid_dash_and_so_no_digit(browser, page):
    browser.open(page.as_uri())
    looks = "[e.offsetWidth > e.offsetHeight, getComputedStyle(e).borderTopWidth]"
    assert cell(browser, "hearings", ".skip", looks) == [[True, "0px"]]


def test_several_schedules_and_reboot_show_as_written_and_in_words(browser, site):
    site.install("""
        [defaults]
        timezone = "UTC"
        [source.both]
        command = "true"
        schedule = ["0 8 * * *", "30 12 * * *", "@reboot"]
        [source.boot]
        command = "true"
        schedule = "@reboot"
    """)
    texts = ["@reboot", "0 8 * * *; 30 12 * * *; @reboot"]
    assert [row["schedule"] for row in site.json("dashboard")] == texts
    browser.open(written(site).as_uri())
    assert browser.each("th code") == texts
    both = "At 08:00 every day; and at 12:30 every day. At each boot"
    assert browser.each(".words") == ["At each boot", both]
    assert len(browser.each(".chart rect")) == 2


def test_planned_runs_are_next_and_on_the_timeline_unless_a_pause_holds_them(browser, site):
    tables = "".join(f'[source.{name}]\ncommand = "true"\n' for name in "abcd")
    site.install(f'[defaults]\ntimezone = "UTC"\n{tables}')
    soon = (time.time() + DAY / 2) // 60 * 60
    for name, at in (*((name, soon) for name in "abcd"), ("a", soon + 3 * DAY)):
        site.cli("trigger", name, "--at", f"{local_time('UTC', at):%Y-%m-%d %H:%M}")
    site.cli("pause", "d")
    rows = {row["source"]: row for row in site.json("dashboard")}
    assert rows["a"]["planned_runs"] == [to_utc_text(soon), to_utc_text(soon + 3 * DAY)]
    browser.open(written(site).as_uri())
    when = f"{local_time('UTC', soon):%a %H:%M}"
    assert browser.each(".next small") == [f"{when}, planned"] * 3
    assert browser.each(".piles li") == [f"Pile-up of 3 at {when} a, b, c"]


def test_a_mute_and_a_start_that_was_held_back_show(browser, site):
    site.install('[source.a]\ncommand = "true"\nonly_if = "false"\n[source.b]\ncommand = "true"')
    site.cli("trigger", "a")
    site.cli("mute", "b", "--for", "2d")
    a, b = site.json("dashboard")
    assert a["held_back_since"] and b["muted_until"]
    assert (a["muted_until"], b["held_back_since"]) == (None, None)
    browser.open(written(site).as_uri())
    (title,) = cell(browser, "a", ".skip", "e.title")
    assert title.endswith(": 1 start skipped (only_if said no)")
    assert "its only_if has said no since" in cell(browser, "a", "th small")[0]
    assert "muted until" in cell(browser, "b", "th small")[0]
    browser.type("#filter", "muted")
    assert visible(browser) == ["b"]


def test_with_details_each_run_has_its_own_error_and_a_failure_its_next_command(browser, site):
    site.install('[source.a]\ncommand = "true"\nevery = "7d"\nretry = ["1h", "2h"]')
    add_run(site, "a", age=30 * HOUR, args='["big corp", "<b>"]')
    add_run(site, "a", age=20 * HOUR, rerun_of=1, is_past=1, local_date="2020-05-06")
    add_run(site, "a", age=10 * HOUR, local_date="2020-05-07")
    tick = {"triggered_by": "scheduler", "scheduled_for": ago(4 * HOUR)}
    for attempt, age in ((1, 3.2 * HOUR), (2, 2.2 * HOUR), (3, 0.2 * HOUR)):
        series = {"attempt": attempt, "retried": int(attempt < 3), **tick}
        add_run(site, "a", "failed", age, error=f"error {attempt} {'x' * 200}", **series)
    browser.open(written(site, "--details").as_uri(), width=320)
    since, failures, _ = browser.each(".trouble li")
    assert (since[-8:], failures) == ("(3h ago)", "1 failure (3 attempts)")
    assert not any(browser.each("samp", "e.checkVisibility()"))
    browser.tap("#runs-a")
    assert all(browser.each("samp", "e.checkVisibility()"))
    assert not browser.value(IS_TOO_WIDE)
    assert browser.each(".runs i") == [
        "Run 1, with 'big corp' '<b>'",
        "Run 2, a rerun of 1, for 2020-05-06",
        "",
        *(f"Run {3 + n}\nerror {n} {'x' * 200}" for n in (1, 2, 3)),
    ]
    assert browser.each(".runs .bad", "e.title.split(', ').pop()") == [
        f"attempt {n}" for n in (1, 2, 3)
    ]
    assert "josh-units rerun 6" in browser.each("kbd")
    steps = site.json("dashboard", "--details")[0]["next_steps"]
    assert steps == site.json("why", "a")["next_steps"][-len(steps) :]
    assert browser.each(".steps p") == [step.replace("`", "") for step in steps]
    browser.open(written(site).as_uri())
    assert browser.each("samp, kbd, button, form") == []


def test_one_count_finds_all_that_need_attention(browser, shown, page):
    troubled = [row["source"] for row in shown.json("dashboard") if row["needs_attention"]]
    browser.open(page.as_uri(), width=375)
    assert browser.each("#count-attention") == ["6 Need attention"]
    browser.tap("#count-attention b")
    wait_for(lambda: visible(browser) == troubled)
    assert browser.each("#shown") == ["6 of 14, only needing attention"]


def test_a_chosen_state_says_that_it_hides_matches(browser, page):
    browser.open(f"{page.as_uri()}#state=failed", width=375)
    assert browser.each("#elsewhere", "e.checkVisibility()") == [False]
    browser.type("#filter", "roll")
    assert browser.each("#shown, #elsewhere:not([hidden]) span") == [
        "0 of 14, only failed",
        "1 match is hidden by the chosen state.",
    ]
    browser.tap("#any-state")
    wait_for(lambda: visible(browser) == ["roll-calls"])
    assert browser.each("#elsewhere", "e.checkVisibility()") == [False]


def with_long_lists(site):
    tables = (f'[source.f{n:02}]\ncommand = "true"\nafter = ["a"]\n' for n in range(12))
    piled = (f'[source.p{n}]\ncommand = "true"\nevery = "1d"\n' for n in range(7))
    site.install("".join(['[source.a]\ncommand = "true"\n', *tables, *piled]))
    add_run(site, "a", "failed")
    return site


@pytest.mark.parametrize(
    ("names", "words", "few", "every"),
    [(".holds-up a", "and 4 more", 8, 12), (".piles span", "and 2 more", 5, 7)],
)
def test_the_rest_of_a_list_opens_without_scripts(browser, site, names, words, few, every):
    more = f"{names.split()[0]} summary"
    browser.open(written(with_long_lists(site)).as_uri(), width=375, scripts=False)
    assert (browser.each(more), sum(browser.each(names, "e.checkVisibility()"))) == ([words], few)
    browser.tap(more)
    assert browser.each(names, "e.checkVisibility()") == [True] * every


@pytest.mark.sqlite
def test_a_refresh_keeps_the_focus_wherever_it_is(browser, site):
    # It gives those of the elements that can have the focus which lose it.
    sweep = """(async () => {
        const text = await (await fetch(location.href)).text(), lost = [];
        const stops = () => all("a, summary, input").filter((e) => !e.closest("[hidden]"));
        for (const e of all("details")) e.open = true;
        for (const index of stops().keys()) {
            stops()[index].focus();
            adopt(new DOMParser().parseFromString(text, "text/html"));
            if (document.activeElement !== stops()[index]) lost.push(stops()[index].outerHTML);
        }
        return [stops().length > 30, lost];
    })()"""
    with serving(site) as (port, _):
        with_long_lists(site)
        browser.open(f"http://127.0.0.1:{port}/", width=375)
        assert browser.value(sweep) == [True, []]
        browser.each("#source-f03 .held-up-by a", "e.focus()")
        add_run(site, "a", age=60)
        browser.value("refresh()")
        assert browser.each(".held-up-by") == []
        assert browser.value("document.activeElement.id") == "source-f03"


def test_an_old_copy_has_no_green_tick(browser, site):
    def looks():
        icons = browser.each(".seal svg", "e.checkVisibility() && e.firstChild.href.baseVal")
        colours = browser.each(
            "header, nav a, tbody", "getComputedStyle(e).getPropertyValue('--ink')"
        )
        return [icon for icon in icons if icon], set(colours), browser.value("document.title")

    site.install('[source.a]\ncommand = "true"')
    add_run(site, "a")
    browser.open(written(site).as_uri(), width=375)
    green, grey = (
        browser.value(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        for name in ("green", "grey")
    )
    title = "No source needs attention · josh-units"
    assert looks() == (["#i-ok"], {green}, title)
    browser.value("Date.now = () => receivedAt + 16 * 60000, warnIfStale()")
    assert looks() == (["#i-unknown"], {grey}, f"Out of date: {title}")
