"""Whether alerts can arrive: what `install` and `doctor` check, and what `alert-test` tries."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress

from josh_units.alerts import channels, healthchecks, transport
from josh_units.alerts.channels import HEARTBEAT
from josh_units.alerts.events import ITSELF, Event
from josh_units.alerts.outbox import Sender
from josh_units.alerts.transport import Refused, Undelivered
from josh_units.config.loader import Config, as_installed
from josh_units.errors import BadInput
from josh_units.health import self_check
from josh_units.host import clock, files
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.host.service_variables import as_in_service
from josh_units.host.settings import Alerts
from josh_units.model import paths
from josh_units.shell.scripts import program_of
from josh_units.text.times import to_utc_text
from josh_units.text.wording import some_of

_MAILER_HINT = "Install a mailer, such as exim4 or msmtp-mta, or set [alerts] sendmail."
_TEAMS_HINT = (
    "Put the mail address of the Teams channel in mail_to. Or install josh-units with pip and its "
    "extra `apprise`, and put the URL of a Teams workflow in apprise_file."
)


def destinations(scope: Scope, config: Config) -> list[str]:
    """Name the channels by which some alert would go."""
    addresses = [address for source in config.sources.values() for address in source.mail_to]
    return channels.recipients(scope, config.alerts).of_any(addresses)


def usable(scope: Scope, alerts: Alerts, names: list[str]) -> list[str]:
    """Return those channels, less the mail addresses if this host has no mailer."""
    has_mailer = scope.is_trial or shutil.which(alerts.sendmail)
    return [name for name in names if has_mailer or not channels.is_mail(name)]


def missing_mailer(scope: Scope, config: Config) -> BadInput | None:
    """Return an error if alerts are left to the mailer, and this host has none."""
    alerts = config.alerts
    if scope.is_trial or shutil.which(alerts.sendmail):
        return None
    if alerts.mail_root and not channels.recipients(scope, alerts).of():
        return BadInput(
            f"alerts can go nowhere: [alerts] names no channel, and there is no {alerts.sendmail}",
            "Install a mailer, such as exim4, or name a channel. If something else watches "
            "this host, set [alerts] mail_root = false.",
        )
    if names := sorted(name for name, source in config.sources.items() if source.mail_to):
        problem = f"the mail_to of {some_of(names)} needs {alerts.sendmail}, which is missing"
        return BadInput(problem, _MAILER_HINT)
    return None


def channel_warnings(scope: Scope, config: Config) -> Iterator[BadInput]:
    """Yield what may keep alerts from arriving, but is no reason to refuse an install."""
    if error := missing_mailer(scope, config):
        yield error
    url, file = config.alerts.webhook_url, config.alerts.webhook_url_file
    may_read = not (scope.is_trial or scope.needs_sudo)
    with suppress(Undelivered):  # which is an obstacle
        url = transport.read_url(None, file) if file and may_read else url
    if url and (service := channels.other_service(url)):
        hint = "Put its Apprise URL in a file, and name that as apprise_file."
        hint = _TEAMS_HINT if channels.teams_problem(url) else hint
        yield BadInput(f"the webhook is {service}'s, which does not take our JSON", hint)
    if config.alerts.apprise_file and may_read:
        with suppress(Undelivered):
            for problem in channels.apprise_problems(config.alerts.apprise_file):
                if not problem.is_certain:
                    yield BadInput(problem.message, _TEAMS_HINT)


def notice_warnings(scope: Scope, config: Config) -> Iterator[BadInput]:
    """Yield why a source's output or pings may not arrive. Its job is to run all the same."""
    if scope.needs_sudo or scope.is_trial:
        return
    sendmail = config.alerts.sendmail
    names = sorted(name for name, source in config.sources.items() if source.mail_output)
    if names and not shutil.which(sendmail):
        problem = f"the mail_output of {some_of(names)} needs {sendmail}, which is missing"
        yield BadInput(problem, _MAILER_HINT)
    for name, file in _ping_url_files(config).items():
        try:
            healthchecks.read_check_url(file)
        except Undelivered as error:
            hint = "Put the check's URL in it, alone, with mode 600."
            yield BadInput(f"the ping_url_file of {name}: {error}", hint)


def _ping_url_files(config: Config) -> dict[str, str]:
    return {
        name: source.ping_url_file
        for name, source in config.sources.items()
        if source.ping_url_file
    }


def obstacles(scope: Scope, alerts: Alerts) -> Iterator[BadInput]:
    """Yield why a channel cannot deliver. Under `--root` its programs and files need not exist."""
    if scope.needs_sudo or scope.is_trial:
        return
    if alerts.command and not shutil.which(program := program_of(alerts.command)):
        hint = "Install it, or name another."
        yield BadInput(f"alerts need {program}, which is missing", hint)
    if alerts.mail_to and not shutil.which(alerts.sendmail):
        yield BadInput(f"mail_to needs {alerts.sendmail}, which is missing", _MAILER_HINT)
    for file in filter(None, (alerts.webhook_url_file, alerts.heartbeat_url_file)):
        try:
            transport.read_url(None, file)
        except Undelivered as error:
            yield BadInput(str(error), "Put the URL in it, alone, with mode 600.")
    hint = "It takes one Apprise URL to a line, with mode 600."
    try:
        for problem in (
            channels.apprise_problems(alerts.apprise_file) if alerts.apprise_file else ()
        ):
            if problem.is_certain:
                yield BadInput(problem.message, _TEAMS_HINT if problem.is_for_teams else hint)
    except Undelivered as error:
        yield BadInput(str(error), hint)


def send_fallback_alert(scope: Scope) -> bool:
    """Alert each channel that no unit of ours can start, and return whether any took it."""
    installed = as_installed(scope)
    event = Event(ITSELF, "failed", "ok", paths.PYTHON_IS_GONE, to_utc_text(clock.now()))
    is_delivered = False
    for name in destinations(scope, installed):
        with suppress(Undelivered):
            channels.deliver(installed.alerts, name, [event])
            is_delivered = True
    return is_delivered


def try_channels(
    scope: Scope, before_each: Callable[[str], None], output: int | None
) -> Iterator[tuple[str, str | None]]:
    """Send a test alert by each channel, and yield its name with the error, if there is one."""
    installed = as_installed(scope)
    alerts = installed.alerts
    names = destinations(scope, installed)
    names += [HEARTBEAT] if channels.has_heartbeat(alerts) else []
    if not (names or _ping_url_files(installed)):
        hint = "Set command, webhook_url, mail_to or apprise_file under [alerts], and install."
        raise missing_mailer(scope, installed) or BadInput("no alert channel is installed", hint)
    event = Event(ITSELF, "test", "ok", "This is a test alert", to_utc_text(clock.now()))
    accepted, refused = [], {}
    for name in names:
        before_each(name)
        try:
            with as_in_service(scope, paths.HEALTH_SERVICE):
                if name == HEARTBEAT:
                    channels.ping_heartbeat(alerts)
                else:
                    channels.deliver(alerts, name, [event], output)
        except Undelivered as error:
            if isinstance(error, Refused) and name != HEARTBEAT:
                refused[name] = error
            yield name, str(error)
        else:
            accepted.append(name)
            yield name, None
    yield from _try_checks(scope, installed, before_each).items()
    with files.exclusive(scope.at(paths.HEALTH_LOCK)):
        sender = Sender(scope, alerts, lambda _: None, lambda _: None)
        for name in accepted:
            sender.record_delivery(name, None)
        for name, refusal in refused.items():
            sender.record_delivery(name, refusal)
        sender.save()
        troubles, finished_at = self_check.read_pass_result(scope)
        left = [trouble for trouble in troubles if trouble.key not in accepted]
        if refused or left != troubles:
            self_check.write_pass_result(scope, left, finished_at)
            scope.manager.wake(Service.HEALTH_PASS)


def _try_checks(
    scope: Scope, installed: Config, before_each: Callable[[str], None]
) -> dict[str, str | None]:
    """Write to the log of each source's check, which leaves the check up or down as it is."""
    errors: dict[str, str | None] = {}
    with as_in_service(scope, paths.COURIER_SERVICE):
        for source, file in _ping_url_files(installed).items():
            before_each(name := f"ping {source}")
            try:
                url = healthchecks.read_check_url(file)
                healthchecks.signal(url, healthchecks.LOG, installed.alerts.timeout)
                errors[name] = None
            except Undelivered as error:
                errors[name] = str(error)
    return errors
