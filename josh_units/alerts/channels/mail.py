"""`mail_to`: one mail for all that is waiting, handed to `sendmail`."""

import os
from collections.abc import Sequence
from email.message import EmailMessage
from email.policy import default
from email.utils import formatdate

from josh_units.alerts import messages
from josh_units.alerts.channels.command import run_program
from josh_units.alerts.channels.failures import Refused, Undelivered
from josh_units.alerts.events import Event
from josh_units.store.settings import Alerts
from josh_units.system import clock

_REFUSALS = (os.EX_DATAERR, os.EX_NOUSER)


def send(alerts: Alerts, address: str, events: Sequence[Event], output: int | None) -> None:
    # Any mailer can carry seven bits.
    message = EmailMessage(default.clone(cte_type="7bit"))
    if alerts.mail_from:
        message["From"] = alerts.mail_from
    message["To"] = address
    message["Subject"] = f"[josh-units] {messages.subject(events)}"
    message["Date"] = formatdate(clock.now(), localtime=True)
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(messages.body(events))
    sender = ["-f", alerts.mail_from] if alerts.mail_from else []
    argv = [alerts.sendmail, "-oi", *sender, address]
    if code := run_program(argv, message.as_bytes(), alerts.timeout, output):
        failure = Refused if code in _REFUSALS else Undelivered
        raise failure(f"{alerts.sendmail} exited with status {code}")
