"""`webhook_url`: a JSON POST for each event."""

import json
from urllib.parse import urlsplit

from josh_units.alerts.channels import http
from josh_units.alerts.events import Event
from josh_units.alerts.messages import payload
from josh_units.store.settings import Alerts

# By the end of their hosts' names. Each wants JSON of a shape of its own.
_OTHER_SERVICES = {
    "discord.com": "Discord",
    "discordapp.com": "Discord",
    "webhook.office.com": "Microsoft Teams",
    "outlook.office.com": "Microsoft Teams",
    "logic.azure.com": "Microsoft Teams",
    "api.powerplatform.com": "Microsoft Teams",
    "ntfy.sh": "ntfy",
    "chat.googleapis.com": "Google Chat",
}


def send(alerts: Alerts, event: Event) -> None:
    url = http.read_url(alerts.webhook_url, alerts.webhook_url_file)
    http.request(url, json.dumps(payload(event)).encode() + b"\n", alerts.timeout)


def other_service(url: str) -> str | None:
    """The name of the service, if the URL is plainly one that does not take our JSON."""
    parts = urlsplit(url)
    host = f".{parts.hostname}"
    if parts.path.rstrip("/").endswith("/slack"):  # Discord's route for messages in Slack's shape
        return None
    return next((name for end, name in _OTHER_SERVICES.items() if host.endswith(f".{end}")), None)
