"""`heartbeat_url`: a GET that means "I would tell you if something were wrong"."""

from josh_units.alerts.channels import http
from josh_units.store.settings import Alerts


def is_configured(alerts: Alerts) -> bool:
    return bool(alerts.heartbeat_url or alerts.heartbeat_url_file)


def ping(alerts: Alerts) -> None:
    url = http.read_url(alerts.heartbeat_url, alerts.heartbeat_url_file)
    http.request(url, None, alerts.timeout)
