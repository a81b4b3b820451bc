"""A clock that is set back repeats no tick."""

import pytest

from tests.fakes import NOON

pytestmark = pytest.mark.both_engines


def test_a_new_schedule_does_not_repeat_a_tick_that_ran_under_the_old(site, systemd, clock):
    source = '[source.a]\ncommand = "true"\ntimezone = "UTC"\n'
    site.install(f'{source}schedule = "0 * * * *"')
    clock.now = NOON
    assert systemd.fire("a")
    systemd.end("a")
    clock.now = NOON - 600
    site.install(f'{source}schedule = "*/30 * * * *"')
    clock.now = NOON + 5
    assert systemd.fire("a") is None
    clock.now = NOON + 1800
    assert systemd.fire("a")
