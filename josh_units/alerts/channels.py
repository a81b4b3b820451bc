"""The channels by which an alert can go out, and the heartbeat.

A channel has a name, such as `webhook` or `mail root`, under which its events wait in the outbox.
Each URL of Apprise is a channel of its own, so that one which fails makes no other repeat itself.
No message of theirs holds a URL, since URLs are secrets.

What only a delivery needs is imported there, since most health passes send nothing.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from josh_units.alerts import healthchecks, pagerduty, transport
from josh_units.alerts.events import Event, body, chat_body, payload, shortened, subject
from josh_units.alerts.transport import Refused, Undelivered, read_secret_file, within
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.host.settings import Alerts
from josh_units.model.paths import ACCOUNT
from josh_units.model.source import Source
from josh_units.shell.scripts import ShellOptions, hide_script, launch
from josh_units.text.wording import quoted

HEARTBEAT = "heartbeat"

_MAILERS_REFUSALS = (os.EX_DATAERR, os.EX_NOUSER)

_TEAMS = "Microsoft Teams"
# The first to post to the URLs that Teams gives out, under /powerautomate.
_APPRISE_FOR_TEAMS = (1, 9, 5)
_TEAMS_CONNECTORS = ("webhook.office.com", "outlook.office.com")

# By the end of their hosts' names. Each wants JSON of a shape of its own.
_OTHER_SERVICES = {
    "discord.com": "Discord",
    "discordapp.com": "Discord",
    **dict.fromkeys(_TEAMS_CONNECTORS, _TEAMS),
    "logic.azure.com": _TEAMS,
    "api.powerplatform.com": _TEAMS,
    "ntfy.sh": "ntfy",
    "chat.googleapis.com": "Google Chat",
}

_WHOLE_FILE = "apprise"  # the channel that stands in for all, while the file cannot be read

# In bytes. Chat services cut a longer message off, or refuse it as Discord does.
_LONGEST_TEXT = 2000
_LONGEST_BODY = 1800
_SHORTEST_WITH_TITLE = 200
_AROUND_TITLE = 16  # the markup with which Apprise may put the title into the body


class Recipients(NamedTuple):
    """The channels that get alerts. As with cron, root is mailed what nobody else would get."""

    shared: list[str]  # the channels of `[alerts]`
    fallback: list[str]

    def of(self, own_addresses: Sequence[str] = ()) -> list[str]:
        """Return the channels of a source with that `mail_to`, or of the tool itself."""
        own = map(mail_channel, own_addresses)
        return list(dict.fromkeys([*self.shared, *own])) or self.fallback

    def of_any(self, own_addresses: Sequence[str]) -> list[str]:
        """Return the channels of the tool itself and of any source with such addresses."""
        return list(dict.fromkeys([*self.of(), *self.of(own_addresses)]))


def mail_channel(address: str) -> str:
    """Name the channel of a mail address."""
    return f"mail {address}"


def is_mail(channel: str) -> bool:
    """Whether the channel needs the mailer."""
    return _kind(channel) == "mail"


def destination(alerts: Alerts, channel: str) -> str:
    """Name where the channel leads, alike on all hosts whose channels lead to the same place."""
    if channel == "webhook":
        with suppress(Undelivered):
            url = transport.read_url(alerts.webhook_url, alerts.webhook_url_file)
            return f"webhook {_fingerprint(url)}"
    is_local = is_mail(channel) and "@" not in channel
    return f"{channel}@{os.uname().nodename}" if is_local else channel


def configured_channels(alerts: Alerts) -> list[str]:
    """Name the channels of `[alerts]`, with one for each mail address and each Apprise URL."""
    return [
        *(["command"] if alerts.command else []),
        *(["webhook"] if alerts.webhook_url or alerts.webhook_url_file else []),
        *map(mail_channel, dict.fromkeys(alerts.mail_to)),
        *(_apprise_channels(alerts.apprise_file) if alerts.apprise_file else []),
    ]


def recipients(scope: Scope, alerts: Alerts) -> Recipients:
    """Work out who gets alerts on this host."""
    shared = configured_channels(alerts)
    wants_root = alerts.mail_root and not shared and may_mail_unasked(scope)
    fallback = [mail_channel(scope.owner)]
    return Recipients(shared, fallback if wants_root and shutil.which(alerts.sendmail) else [])


def output_recipients(scope: Scope, alerts: Alerts, source: Source) -> list[str]:
    """Return the addresses that `mail_output` sends to."""
    may_guess = may_mail_unasked(scope)
    user = scope.user_of(source)
    cron_user = [user] if source.preset == "cron" and user != ACCOUNT and may_guess else []
    owner = [scope.owner] if may_guess else []
    return list(dict.fromkeys(source.mail_to or cron_user or alerts.mail_to or owner))


def is_among(channel: str, names: Collection[str]) -> bool:
    """Whether the channel is among those names. An unreadable Apprise file matches any URL."""
    is_apprise = _kind(channel) == _WHOLE_FILE
    if is_apprise and _WHOLE_FILE in (channel, *names):
        return any(_kind(name) == _WHOLE_FILE for name in names)
    return channel in names


def is_for_people(channel: str) -> bool:
    """Whether people read the channel, who get reminders, and one message for many events."""
    return _kind(channel) in ("mail", "apprise") and not is_pager(channel)


def is_pager(channel: str) -> bool:
    """Whether an alert opens an incident there."""
    return channel.startswith(f"apprise {pagerduty.SCHEME}-")


def gets_every_event(channel: str) -> bool:
    """Whether the channel also gets the events that the others are spared."""
    return channel == "command"


def reports_refusals(channel: str) -> bool:
    """Whether the channel tells a refusal from a failure, which Apprise does not."""
    return not (_kind(channel) == "apprise" and is_for_people(channel))


def deliver(
    alerts: Alerts, channel: str, events: Sequence[Event], output: int | None = None
) -> None:
    """Send the events, or raise `Undelivered`. `output` takes what a program prints."""
    try:
        match channel.split(maxsplit=1):
            case ["command"]:
                _send_to_command(alerts, events[0], output)
            case ["webhook"]:
                _send_to_webhook(alerts, events[0])
            case ["mail", address]:
                send_mail(alerts, address, subject(events), body(events), output=output)
            case _:
                _send_by_apprise(alerts, channel, events)
    except Undelivered:
        raise
    except Exception as error:  # one channel's fault must not keep the others from being tried
        raise Undelivered(f"it failed with {type(error).__name__}") from None


def may_mail_unasked(scope: Scope) -> bool:
    """Whether mail may go to a user whom no setting names. Under `--root` it may not."""
    return not scope.is_trial


def _kind(channel: str) -> str:
    return channel.partition(" ")[0]


def _send_to_command(alerts: Alerts, event: Event, output: int | None) -> None:
    from josh_units.host.memory_file import open_memory_file

    line = json.dumps(payload(event)).encode() + b"\n"
    # In memory, since an alert must get out when the disk is full.
    with open(open_memory_file(), "w", encoding="utf-8") as script:
        path = f"/proc/{os.getpid()}/fd/{script.fileno()}"
        argv, text = launch(alerts.command, ShellOptions(), path, os.devnull)
        print(text or "", file=script, flush=True)
        argv, variables = hide_script(argv)
        if code := transport.run_program(argv, line, alerts.timeout, output, variables):
            raise Undelivered(f"{argv[0]} exited with status {code}")


def send_mail(
    alerts: Alerts,
    address: str,
    about: str,
    text: str,
    *,
    written_at: float | None = None,
    output: int | None = None,
) -> None:
    """Hand one mail to sendmail, or raise `Undelivered`."""
    from email.message import EmailMessage
    from email.policy import default
    from email.utils import formatdate

    if not re.fullmatch(r"[^\s-]\S*", address):  # it is an argument and a header
        raise Refused(f"{quoted(address)} is not a mail address")
    # Any mailer can carry seven bits.
    message = EmailMessage(default.clone(cte_type="7bit"))
    if alerts.mail_from:
        message["From"] = alerts.mail_from
    message["To"] = address
    message["Subject"] = f"[josh-units] {about}"
    message["Date"] = formatdate(written_at or clock.now(), localtime=True)
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text)
    sender = ["-f", alerts.mail_from] if alerts.mail_from else []
    argv = [alerts.sendmail, "-oi", *sender, address]
    if code := transport.run_program(argv, message.as_bytes(), alerts.timeout, output):
        failure = Refused if code in _MAILERS_REFUSALS else Undelivered
        raise failure(f"{alerts.sendmail} exited with status {code}")


def _send_to_webhook(alerts: Alerts, event: Event) -> None:
    url = transport.read_url(alerts.webhook_url, alerts.webhook_url_file)
    line = json.dumps(payload(event, _LONGEST_TEXT)).encode() + b"\n"
    transport.request(url, line, alerts.timeout)


def other_service(url: str) -> str | None:
    """Name the service, if the URL is plainly of one that does not take our JSON."""
    parts = urlsplit(url)
    if parts.path.rstrip("/").endswith("/slack"):  # Discord's route for messages in Slack's shape
        return None
    return _service_at(f".{parts.hostname}")


def _service_at(dotted_host: str) -> str | None:
    ends = (end for end in _OTHER_SERVICES if dotted_host.endswith(f".{end}"))
    return _OTHER_SERVICES.get(next(ends, ""))


def teams_problem(url: str) -> str | None:
    """Say why this host's Apprise cannot reach Teams by that URL, if it is one for Teams."""
    scheme, _, rest = url.lower().partition("://")
    host = "." + re.split("[:/?]", rest)[0]
    service = _service_at(host)
    if scheme == "msteams" or (scheme == "https" and host.endswith(_TEAMS_CONNECTORS)):
        return "Microsoft has retired the connectors of Teams, for which this URL is"
    is_workflow = scheme in ("workflow", "workflows") or (scheme == "https" and service == _TEAMS)
    if not (is_workflow and find_spec("apprise")):
        return None
    import apprise

    if tuple(map(int, re.findall(r"\d+", apprise.__version__))) >= _APPRISE_FOR_TEAMS:
        return None
    needed = ".".join(map(str, _APPRISE_FOR_TEAMS))
    return f"Apprise {apprise.__version__} cannot reach Teams, which takes {needed} or later"


def has_heartbeat(alerts: Alerts) -> bool:
    """Whether a heartbeat URL is configured."""
    return bool(alerts.heartbeat_url or alerts.heartbeat_url_file)


def ping_heartbeat(alerts: Alerts) -> None:
    """Send the heartbeat, or raise `Undelivered`."""
    url = transport.read_url(alerts.heartbeat_url, alerts.heartbeat_url_file)
    healthchecks.beat(url, alerts.timeout)


def _apprise_channels(file: str) -> list[str]:
    try:
        return list(_apprise_urls(file))
    except Undelivered:
        return [_WHOLE_FILE]


def _apprise_urls(file: str) -> dict[str, str]:
    """Read the file's URLs, by their channels' names, such as `apprise ntfy-3fa2c1`."""
    lines = (line.strip() for line in read_secret_file(file).splitlines())
    urls = [line for line in lines if line and not line.startswith(("#", ";"))]
    if not urls:
        raise Undelivered(f"{file} holds no URL")
    return {_apprise_channel(url): url for url in urls}


class UrlProblem(NamedTuple):
    """What is wrong with one URL of an Apprise file."""

    message: str
    is_for_teams: bool
    is_certain: bool  # Apprise does not even accept the URL


def apprise_problems(file: str) -> Iterator[UrlProblem]:
    """Check each URL of the file. Raises `Undelivered` if it cannot be read, or holds none."""
    for number, url in enumerate(_apprise_urls(file).values(), 1):
        of_teams, refusal = teams_problem(url), None
        try:
            _notifier(url)
        except Undelivered as error:
            refusal = str(error)
        if problem := of_teams or refusal:
            yield UrlProblem(f"{file}, URL {number}: {problem}", bool(of_teams), bool(refusal))


def _send_by_apprise(alerts: Alerts, channel: str, events: Sequence[Event]) -> None:
    for name, url in _apprise_urls(alerts.apprise_file or "").items():
        if channel not in (name, _WHOLE_FILE):
            continue
        if is_for_people(name):
            _notify(url, events, alerts.timeout)
        else:
            for event in events:
                pagerduty.send(_notifier(url)[0], event, alerts.timeout)


def _notify(url: str, events: Sequence[Event], timeout: int) -> None:
    notifier, options = _notifier(url), parse_qs(url.partition("?")[2])
    service = notifier[0]
    # Apprise would give up after 4 s, on a message that the service may well go on to show.
    if "cto" not in options:
        service.socket_connect_timeout = timeout
    if "rto" not in options:
        service.socket_read_timeout = timeout
    kind = "info" if any(event.state == "paused" for event in events) else "success"
    kind = kind if all(event.is_healthy for event in events) else "failure"
    title, text = _fit_to_service(events, service)

    def notify() -> None:
        if not notifier.notify(body=text, title=title, notify_type=kind, body_format="text"):
            raise Undelivered("the service did not take it; `apprise -vv -b test URL` shows why")

    within(timeout, notify)


def _fit_to_service(events: Sequence[Event], service: Any) -> tuple[str, str]:
    """Return a title and a body within the service's limits, which Apprise does not enforce."""
    title = shortened(subject(events), service.title_maxlen or None)
    limit = service.body_maxlen if service.overflow_mode != "split" else sys.maxsize
    room = limit - len(title.encode()) - _AROUND_TITLE
    if room < _SHORTEST_WITH_TITLE:  # as in an SMS
        title, room = "", limit
    return title, chat_body(events, min(room, _LONGEST_BODY))


def _apprise_channel(url: str) -> str:
    scheme = url.partition("://")[0]
    is_scheme = "://" in url and scheme.isalnum() and len(scheme) < 20
    return f"apprise {scheme if is_scheme else 'url'}-{_fingerprint(url)}"


def _fingerprint(url: str) -> str:
    from hashlib import sha256

    return sha256(url.encode()).hexdigest()[:6]


def _notifier(url: str) -> Any:
    if not find_spec("apprise"):
        raise Undelivered("Apprise is not installed; get the package apprise, or our extra for pip")
    import apprise

    notifier = apprise.Apprise()
    if not notifier.add(url):
        raise Undelivered("Apprise does not know this kind of URL")
    return notifier
