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
    """Open or resolve the event's incident. `service` is what Apprise has made of the URL."""
    for action in _actions(service, event):
        body = json.dumps({"routing_key": service.integration_key, **action}).encode()
        transport.request(ENDPOINTS[service.region_name], body, timeout)


def _actions(service: Any, event: Event) -> list[dict[str, object]]:
    """Build the requests for an event.

    A source has one incident for its state, and no recovery ends those for its other news. The
    incident of a shared source is the cluster's. Its recovery also resolves any that one of its
    hosts opened while it had the source to itself. PagerDuty ignores a key that is not open.
    """
    kind = "test" if event.state == "test" else event.kind
    topic = "state" if kind in ("change", "deadline", "reminder") else kind
    owners = dict.fromkeys([event.cluster_id or event.host, event.host, *event.shared_by])
    keys = [f"josh-units/{owner}/{event.source}/{topic}"[-_LONGEST_KEY:] for owner in owners]
    if topic == "state" and event.is_healthy:
        return [{"event_action": "resolve", "dedup_key": key} for key in keys]
    severity = "critical" if topic == "state" else "info" if topic == "test" else "warning"
    payload = {
        "summary": shortened(summary(event), _LONGEST_SUMMARY),
        "severity": service.severity or severity,
        "source": service.source,
        "component": service.component,
        "group": service.group,
        "class": service.class_id,
        "custom_details": {"alert": shortened(in_full(event), _LONGEST_DETAILS), **service.details},
    }
    trigger: dict[str, object] = {
        "event_action": "trigger",
        "dedup_key": keys[0],
        "client": "josh-units",
        "links": [{"href": service.click}] if service.click else [],
        "payload": {name: value for name, value in payload.items() if value},
    }
    return [trigger]
