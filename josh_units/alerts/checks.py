"""What would keep the configured channels from delivering. `install` and `doctor` both ask."""

import shutil
from collections.abc import Iterator

from josh_units.alerts.channels import apprise_urls, http, webhook
from josh_units.alerts.channels.failures import Undelivered
from josh_units.config.loader import Config
from josh_units.errors import BadInput
from josh_units.system.accounts import is_root
from josh_units.system.layout import Layout


def obstacles(layout: Layout, config: Config) -> Iterator[BadInput]:
    """Under `--root` the programs and files need not exist, so only the values are looked at."""
    alerts, url = config.alerts, config.alerts.webhook_url
    if layout.is_live and is_root():
        yield from _missing_programs(config)
        for file in filter(None, (alerts.webhook_url_file, alerts.heartbeat_url_file)):
            try:
                found = http.read_url(None, file)
            except Undelivered as error:
                yield BadInput(str(error), "Put the URL in it, alone, with mode 600.")
            else:
                url = found if file == alerts.webhook_url_file else url
        try:
            if alerts.apprise_file:
                apprise_urls.check(alerts.apprise_file)
        except Undelivered as error:
            yield BadInput(str(error), "It takes one Apprise URL to a line, with mode 600.")
    if url and (service := webhook.other_service(url)):
        hint = "Put its Apprise URL in a file, and name that as apprise_file."
        yield BadInput(f"the webhook is {service}'s, which does not take our JSON", hint)


def _missing_programs(config: Config) -> Iterator[BadInput]:
    alerts = config.alerts
    if alerts.command and not shutil.which(alerts.command[0]):
        hint = "Install it, or name another."
        yield BadInput(f"alerts need {alerts.command[0]}, which is missing", hint)
    sends_mail = alerts.mail_to or any(source.mail_to for source in config.sources.values())
    if sends_mail and not shutil.which(alerts.sendmail):
        hint = "Install a mailer, such as exim4 or msmtp-mta, or set [alerts] sendmail."
        yield BadInput(f"mail_to needs {alerts.sendmail}, which is missing", hint)
