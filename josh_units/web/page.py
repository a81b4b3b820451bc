"""The status page: one HTML file that needs nothing else."""

from base64 import b64encode
from collections import Counter
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from josh_units.health.snapshot import Snapshot
from josh_units.host import files, settings
from josh_units.model.health import STATES
from josh_units.model.paths import INSTALL_LOCK, NOTHING_FIRES
from josh_units.model.source import MODES
from josh_units.services.health_pass import publish_file
from josh_units.store import Store
from josh_units.text.times import rough_wait, to_utc_text
from josh_units.text.wording import counted, printable
from josh_units.web import figures
from josh_units.web.report import Report, make_report
from josh_units.web.timeline import make_timeline

_TEMPLATES = Path(__file__).parent / "templates"
_AFTER_RUNNING = STATES.index("running") + 1

BADGES = (*STATES[:_AFTER_RUNNING], "waiting", *STATES[_AFTER_RUNNING:])


def render_page(report: Report) -> str:
    """Render the report as HTML."""
    # One clock for the whole page: the one that most sources go by.
    zones = Counter(sorted(entry.timezone for entry in report.entries))
    zone = zones.most_common(1)[0][0]
    groups = {badge: [e for e in report.entries if e.badge == badge] for badge in BADGES}
    return (
        _environment()
        .get_template("page.html.j2")
        .render(
            now=report.now,
            zone=zone,
            caveat="" if report.do_timers_fire else f"{NOTHING_FIRES}.",
            clock=figures.PageClock(zone, report.now),
            verdict=figures.verdict(report.entries),
            troubled=sum(entry.needs_attention for entry in report.entries),
            groups={state: entries for state, entries in groups.items() if entries},
            timeline=make_timeline(report),
        )
    )


def render_unavailable() -> str:
    """Render the page that a browser gets when the state cannot be read."""
    return _environment().get_template("unavailable.html.j2").render()


def publish(store: Store, snapshot: Snapshot) -> None:
    """Write the page to `dashboard_file`, if that is set. The health pass calls this."""
    scope, host = store.scope, snapshot.host
    if not host.dashboard_file:
        return
    text = render_page(make_report(store, snapshot, details=host.dashboard_details))
    # An install since the snapshot may have withdrawn the details. It wakes the next pass.
    with files.exclusive(scope.at(INSTALL_LOCK)):
        if settings.read_host(scope) == host:
            publish_file(scope, host.dashboard_file, text)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    environment.filters.update(
        counted=counted,
        printable=printable,
        roughly=rough_wait,
        to_utc_text=to_utc_text,
    )
    environment.globals.update(
        figures=figures,
        keywords=" ".join([*BADGES, *MODES, "muted", "attention"]),
        style=style,
        script=script,
        # Should escaping ever fail, the browser still runs nothing but these two.
        policy=f"default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"connect-src 'self'; style-src {_digest(style)}; script-src {_digest(script)}",
    )
    return environment


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
