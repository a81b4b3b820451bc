"""PagerDuty's Events API, for the `pagerduty://` URLs of Apprise.

Apprise only reads the URL. Debian's sends no `dedup_key`, so it could never resolve an incident.
"""

import json
from typing import Any

from josh_units.alerts import transport
from josh_units.alerts.events import Event, in_full, shortened, summary

SCHEME = "pagerduty"
ENDPOINTS = {
    "us": "https://events.pagerduty.com/v2/enqueue",
    "eu": "https://events.eu.pagerduty.com/v2/enqueue",
}

_LONGEST_SUMMARY = 1024
_LONGEST_KEY = 255
_LONGEST_DETAILS = 50_000  # a whole event may have 512 KB, once it is escaped as JSON


def send(service: Any, event: Event, timeout: int) -> None:
    """`service` is what Apprise has made of the URL."""
    message = {"routing_key": service.integration_key, **_action(service, event)}
    transport.request(ENDPOINTS[service.region_name], json.dumps(message).encode(), timeout)


def _action(service: Any, event: Event) -> dict[str, object]:
    """A source has one incident for its state. No recovery ends those for its other news."""
    topic = "test" if event.state == "test" else event.kind
    is_of_state = topic in ("change", "reminder")
    key = f"josh-units/{event.host}/{event.source}/{'state' if is_of_state else topic}"
    key = key[-_LONGEST_KEY:]
    if is_of_state and event.is_healthy:
        return {"event_action": "resolve", "dedup_key": key}
    severity = "critical" if is_of_state else "info" if topic == "test" else "warning"
    payload = {
        "summary": shortened(summary(event), _LONGEST_SUMMARY),
        "severity": service.severity or severity,
        "source": service.source,
        "component": service.component,
        "group": service.group,
        "class": service.class_id,
        "custom_details": {"alert": shortened(in_full(event), _LONGEST_DETAILS), **service.details},
    }
    return {
        "event_action": "trigger",
        "dedup_key": key,
        "client": "josh-units",
        "links": [{"href": service.click}] if service.click else [],
        "payload": {name: value for name, value in payload.items() if value},
    }
