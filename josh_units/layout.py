"""Every path and unit name, in one place."""

from __future__ import annotations

import os

from josh_units.record import Record

ACCOUNT = "_josh-units"  # the default user of a source, and the group that may use the database
WEB_ACCOUNT = "_josh-units-web"
CONFIG_FILE = "/etc/josh-units/config.toml"
STATE_DIR = "/var/lib/josh-units"
DATABASE = f"{STATE_DIR}/db/state.db"
LOCK_DIR = f"{STATE_DIR}/locks"
WORK_DIR = f"{STATE_DIR}/work"
INSTALLED_DIR = f"{STATE_DIR}/installed"
HOST_FILE = f"{INSTALLED_DIR}/host.json"
ALERTS_FILE = f"{INSTALLED_DIR}/alerts.json"
SOURCES_DIR = f"{INSTALLED_DIR}/sources"
STAGED_DIR = f"{INSTALLED_DIR}/staged"
UNFINISHED_FILE = f"{INSTALLED_DIR}/unfinished"
OUTBOX_FILE = f"{STATE_DIR}/outbox.json"
TOKENS_FILE = f"{STATE_DIR}/tokens.json"
UNIT_DIR = "/etc/systemd/system"
RUNTIME_UNIT_DIR = "/run/systemd/system"
RUNTIME_DIR = "/run/josh-units"
REQUEST_DIR = f"{RUNTIME_DIR}/requests"
INSTALL_LOCK = f"{RUNTIME_DIR}/install.lock"
HEALTH_LOCK = f"{RUNTIME_DIR}/health.lock"
TOKENS_LOCK = f"{RUNTIME_DIR}/tokens.lock"
HEALTH_BELL = f"{RUNTIME_DIR}/health"
TRIGGER_BELL = f"{RUNTIME_DIR}/trigger"

TARGET = "josh-units.target"
WEB_SOCKET = "josh-units-web.socket"
WEB_SERVICE = "josh-units-web.service"
BOOT_INSTANCE = "boot"
TRIGGER_INSTANCE = "trigger"

ROOT_VARIABLE = "JOSH_UNITS_ROOT"
CONFIG_VARIABLE = "JOSH_UNITS_CONFIG"
REVISION_VARIABLE = "JOSH_UNITS_REVISION"
REQUEST_VARIABLE = "JOSH_UNITS_REQUEST"


class Layout(Record):
    """This host, or a tree under `--root`. Units and settings never name the root."""

    root: str = ""

    @property
    def is_live(self) -> bool:
        return not self.root

    def at(self, path: str) -> str:
        return self.root.rstrip("/") + path


def layout_under(root: str) -> Layout:
    """An empty root is this host."""
    return Layout(os.path.abspath(root)) if root else Layout()


def lock_file(lock_dir: str, name: str) -> str:
    return f"{lock_dir}/ingest-{name}.lock"


def work_dir(name: str) -> str:
    return f"{WORK_DIR}/{name}"


def request_file(name: str, instance: str) -> str:
    return f"{REQUEST_DIR}/{name}@{instance}"


def log_name(name: str) -> str:
    return f"josh-{name}"


def timer_unit(name: str) -> str:
    return f"josh-{name}.timer"


def service_unit(name: str) -> str:
    return f"josh-{name}.service"


def instance_unit(name: str, instance: str = "") -> str:
    return f"josh-{name}@{instance}.service"


def source_of_unit(unit: str) -> str | None:
    """None for the tool's own units."""
    name = unit.removeprefix("josh-").rpartition(".")[0].partition("@")[0]
    return None if is_reserved(name) else name


def is_reserved(name: str) -> bool:
    return name == "units" or name.startswith("units-")
