"""The variables that are for the job. In a unit none of them is in the runner's environment."""

import os
import signal
from binascii import a2b_base64
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from josh_units.errors import BadInput
from josh_units.guest.masking import Mask
from josh_units.host import service_table, unit_variables
from josh_units.host.programs import ENVIRONMENT_DESCRIPTOR
from josh_units.host.scope import Scope
from josh_units.host.service_table import LOADER_VARIABLES, Setting, words_of
from josh_units.model import paths
from josh_units.model.source import Installed, Source

_NOT_FOR_THE_JOB = ("NOTIFY_SOCKET", paths.REVISION_VARIABLE, paths.REQUEST_VARIABLE)
_TIME_TO_READ = 30


def read_variables(scope: Scope, source: Source) -> dict[str, str]:
    """Return the job's variables that may be secrets, wherever set. Raises BadInput."""
    return _from_unit(source) | _from_file(scope, source) | _from_table(source)


def mask_of(installed: Installed, variables: dict[str, str]) -> Mask:
    """Return the mask for these variables, and for the secrets in the source's commands."""
    # `install` has looked already, so a fire with none need not import what finds them.
    return Mask(variables, installed.source.texts if installed.private_id else None)


@cache
def inherited(service: tuple[Setting, ...]) -> dict[str, str]:
    """Return the variables that the unit sets, or else the runner's own. Raises BadInput."""
    if paths.UNIT_VARIABLE in os.environ:
        with open(ENVIRONMENT_DESCRIPTOR, "rb") as file:
            variables = _pairs(a2b_base64(file.read()))
        if not variables:
            raise BadInput("its unit's variables did not reach the runner", "See the journal.")
        variables |= loader_variables([*service, *drop_ins()])
    else:
        # Not os.environ, to which Python has added a locale of its own.
        with open("/proc/self/environ", "rb") as file:
            variables = _pairs(file.read())
    return {name: value for name, value in variables.items() if name not in _NOT_FOR_THE_JOB}


@cache
def drop_ins() -> list[Setting]:
    """Return the settings that drop-ins add to the runner's unit, if it has one."""
    unit = os.environ.get(paths.UNIT_VARIABLE)
    return service_table.drop_ins(unit) if unit else []


def loader_variables(settings: list[Setting]) -> dict[str, str]:
    """Return the variables that the unit sets, and unsets to keep them from the runner."""
    variables = unit_variables.assigned(settings) | unit_variables.from_files(settings)
    unset = set(words_of(settings, "UnsetEnvironment"))
    return {
        name: value
        for name, value in variables.items()
        if name in LOADER_VARIABLES and not unset & {name, f"{name}={value}"}
    }


def _pairs(environ: bytes) -> dict[str, str]:
    entries = environ.decode(errors="surrogateescape").split("\0")
    return {name: value for name, _, value in (one.partition("=") for one in entries) if name}


def _from_unit(source: Source) -> dict[str, str]:
    """Take the values that systemd gave, which may have unset one or filled in a specifier."""
    stated = unit_variables.possible_secrets([*source.service, *drop_ins()])
    given = inherited(source.service) if stated else {}
    return {name: given[name] for name in stated if name in given}


def _from_file(scope: Scope, source: Source) -> dict[str, str]:
    if not source.env_file:
        return {}
    from josh_units.host.env_file import read_env_file

    outer = inherited(source.service) | scope.environment_of(source)
    with _time_limit(source.env_file):
        reading = read_env_file(source.env_file, source.env_syntax, outer)
    if reading.error:
        raise reading.error
    return reading.values


@contextmanager
def _time_limit(env_file: str) -> Iterator[None]:
    """A job may have written the file, and an older python-dotenv takes quadratic time on some."""

    def give_up(*_: object) -> None:
        problem = f"env_file {env_file} could not be read within {_TIME_TO_READ}s"
        raise BadInput(problem, "Check its disk, and keep bulk data elsewhere.")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, _TIME_TO_READ)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _from_table(source: Source) -> dict[str, str]:
    if not source.environment:
        return {}
    from josh_units.guest.secrets import named_secrets

    return named_secrets(dict(source.environment))
