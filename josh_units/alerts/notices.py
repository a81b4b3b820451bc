"""Delivering notices: the pings of runs, and their mailed output."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from josh_units.alerts import channels, healthchecks
from josh_units.alerts.transport import Refused, Throttled, Undelivered
from josh_units.health.self_check import Trouble
from josh_units.host import clock, settings
from josh_units.host.manager import Service
from josh_units.model.source import Source
from josh_units.store import Notice, Store
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK, clamp_time, stored_time, to_utc_text
from josh_units.text.wording import counted, printable

_PING_TIMEOUT = 10  # at most, since the pings of other sources wait meanwhile
_QUICK_FAILURE_SECONDS = 1
_PING_IS_LATE_AFTER = MINUTE
_PING_KEPT_FOR = DAY
_MAIL_KEPT_FOR = WEEK
_MAX_MAIL_CHARACTERS = 30_000_000  # that wait for one source
_SIZE_OF_HEADERS = 1000
_PAUSE_AFTER_REFUSAL = HOUR
_ENDINGS = {"failed": "failed", "timeout": "timed out", "interrupted": "was interrupted"}


def failing_notices(
    notices: list[Notice], for_at_least: float = 0
) -> Iterator[tuple[str, Trouble]]:
    """Yield the name and the trouble of each source whose pings or mails have failed so long."""
    for (is_mail, name), waiting in _by_kind_and_source(notices).items():
        failed = [notice for notice in waiting if notice.error]
        if failed and max(clock.now() - stored_time(failed[0].failing_since), 0) >= for_at_least:
            what = f"the output of {name} is not mailed" if is_mail else f"the pings of {name} fail"
            problem = printable(f"{what} ({failed[0].error})")
            fix = f"Mend {'the mailer' if is_mail else 'its ping_url_file'}; each pass tries again."
            yield name, Trouble(what, problem, fix)


class DeliveryRound:
    """One attempt at all notices that wait. A new ping goes before the next mail."""

    def __init__(self, store: Store, log: Callable[[str], None]) -> None:
        self._scope, self._store, self._log = store.scope, store, log
        self._alerts = settings.read_alerts(store.scope)
        self._down: dict[str, Undelivered] = {}  # servers and addresses, each waited for once
        self._was_woken = False

    def run(self) -> bool:
        """Send what waits, and return whether a wake-up came that needs another round."""
        self._send_all(of_mail=False)  # first, since pings time a run
        self._send_all(of_mail=True)
        return self._was_woken

    def _send_all(self, *, of_mail: bool) -> None:
        groups = _by_kind_and_source(self._store.waiting_notices())
        chosen = [waiting for (is_mail, _), waiting in groups.items() if is_mail == of_mail]
        # What works goes before what has failed.
        for waiting in sorted(chosen, key=lambda group: bool(group[0].error)):
            with suppress(settings.Damaged):  # which the health pass reports
                installed = settings.find_source(self._scope, name := waiting[0].source)
                source = installed.source if installed else Source(name)
                (self._mail if of_mail else self._ping)(source, waiting)

    def _send_new_pings(self) -> None:
        if self._scope.manager.drain(Service.COURIER):
            self._was_woken = True
            self._send_all(of_mail=False)

    def _ping(self, source: Source, waiting: list[Notice]) -> None:
        if not source.ping_url_file:
            return self._remove(waiting)
        due = pings_worth_sending(waiting, clock.now())
        since = min(
            (notice.failing_since for notice in waiting if notice.failing_since), default=None
        )
        for notice in due:
            if stored_time(notice.not_before) > clock.now():
                break
            try:
                self._signal(healthchecks.read_check_url(source.ping_url_file), notice)
            except Undelivered as error:
                self._log(f"A ping of {source.name} failed, and is kept: {error}")
                self._store.save_notice(
                    _with_failure(notice._replace(failing_since=since), error, error.retry_after)
                )
                break
            self._remove([notice])
            # Only an end shows that a source which is throttled gets through at all.
            since = None if notice.kind == "end" else since
        return self._remove([notice for notice in waiting if notice not in due])

    def _signal(self, url: str, notice: Notice) -> None:
        from uuid import NAMESPACE_URL, uuid5  # here, since most health passes send nothing

        rid = uuid5(NAMESPACE_URL, f"josh-units:{notice.run_id}:{notice.started_at}")
        timeout, server = min(self._alerts.timeout, _PING_TIMEOUT), urlsplit(url).netloc
        self._try(
            notice, server, lambda _: healthchecks.signal(url, signal_for(notice), timeout, rid)
        )

    def _mail(self, source: Source, waiting: list[Notice]) -> None:
        addresses = channels.output_recipients(self._scope, self._alerts, source)
        kept = mails_worth_keeping(waiting, clock.now()) if source.mail_output else []
        if dropped := waiting[: len(waiting) - len(kept)]:
            self._log(f"Gave up on {counted(len(dropped), 'mail')} of the output of {source.name}")
            self._remove(dropped)
        for notice in kept:
            if stored_time(notice.not_before) <= clock.now():
                self._mail_to_each(notice, addresses)

    def _mail_to_each(self, notice: Notice, addresses: list[str]) -> None:
        """Send each address its own mail, so that one which fails makes no other repeat."""
        errors = []
        for address in [address for address in addresses if address not in notice.sent_to.split()]:
            self._send_new_pings()
            try:
                self._try(notice, f"mail {address}", partial(self._send_mail, notice, address))
            except Undelivered as error:
                errors.append(error)
            else:
                notice = notice._replace(sent_to=f"{notice.sent_to} {address}")
                self._store.save_notice(notice)
        if not errors:
            self._remove([notice])
            return
        # msmtp reports a relay's "try again later" as a refusal, so none is taken as final.
        is_refused = all(isinstance(error, Refused) for error in errors)
        failed = _with_failure(notice, errors[0], _PAUSE_AFTER_REFUSAL if is_refused else None)
        if failed.error != notice.error:
            self._log(f"The output of run {notice.run_id} is kept, since {failed.error}")
        if failed != notice:
            self._store.save_notice(failed)

    def _send_mail(self, notice: Notice, address: str, text: str) -> None:
        about = f"output of {notice.source} on {os.uname().nodename}, run {notice.run_id}"
        about += f", which {_ENDINGS[notice.status]}" if notice.status in _ENDINGS else ""
        at = clamp_time(stored_time(notice.written_at))
        self._store.close()  # a mailer may be slow, and a server has few connections
        channels.send_mail(self._alerts, address, printable(about), text, written_at=at)

    def _try(self, notice: Notice, target: str, send: Callable[[str], None]) -> None:
        """Call `send` with the notice's output, unless the target has just been found down."""
        if target in self._down:
            raise self._down[target]
        output = self._store.begin_delivery(notice)
        began = clock.monotonic()
        try:
            send(output)
        except (Refused, Throttled):
            raise
        except Undelivered as error:
            # One check's quick failure says nothing of the others on its server.
            if notice.kind == "output" or clock.monotonic() - began >= _QUICK_FAILURE_SECONDS:
                self._down[target] = error
            raise

    def _remove(self, done: list[Notice]) -> None:
        if done:
            self._store.remove_notices(done)


def signal_for(notice: Notice) -> str:
    """Return the word to ping with. The run's status decides, since an exit code can mislead."""
    if notice.kind == "start":
        return "start"
    if notice.status == "success":
        return "0"
    has_exit_code = notice.status == "failed" and notice.exit_code in range(1, 256)
    return str(notice.exit_code) if has_exit_code else "fail"


def pings_worth_sending(waiting: list[Notice], now: float) -> list[Notice]:
    """Choose all of a source's pings or, if they are late, those of the last end and start.

    A ping bears no time, so older ones would be taken for news. An end keeps its start, since a
    success does not end the "running" of a check that last heard of another run's start.
    """
    last_written = {notice.run_id: stored_time(notice.written_at) for notice in waiting}
    fresh = [notice for notice in waiting if now - last_written[notice.run_id] < _PING_KEPT_FOR]
    if not any(
        notice.error or now - stored_time(notice.written_at) > _PING_IS_LATE_AFTER
        for notice in fresh
    ):
        return fresh
    last_of_kind = {notice.kind: notice.run_id for notice in fresh}
    last_to_end = last_of_kind.get("end", 0)
    runs = (last_to_end, max(last_to_end, last_of_kind.get("start", 0)))
    return [notice for notice in fresh if notice.run_id in runs]


def mails_worth_keeping(waiting: list[Notice], now: float) -> list[Notice]:
    """Choose the newest of a source's mails, so that a missing mailer does not fill the disk."""
    room = _MAX_MAIL_CHARACTERS
    for index, notice in reversed(list(enumerate(waiting))):
        room -= notice.size + _SIZE_OF_HEADERS
        if room < 0 or (notice.error and now - stored_time(notice.failing_since) > _MAIL_KEPT_FOR):
            return waiting[index + 1 :]
    return waiting


def _by_kind_and_source(waiting: list[Notice]) -> dict[tuple[bool, str], list[Notice]]:
    """Group the notices by whether they are mail, and by source."""
    groups = defaultdict(list)
    for notice in waiting:
        groups[notice.kind == "output", notice.source].append(notice)
    return groups


def _with_failure(notice: Notice, error: Undelivered, pause: float | None) -> Notice:
    now = clock.now()
    return notice._replace(
        error=str(error),
        failing_since=notice.failing_since or to_utc_text(now),
        not_before=to_utc_text(now + min(pause, HOUR)) if pause else None,
    )
