"""The cause of a failure is the line that a person would pick from the output."""

import pytest

from josh_units.guest.masking import Mask
from josh_units.health.next_steps import remedy
from josh_units.model.run import Run
from josh_units.model.source import Source
from josh_units.runner.output import Output

pytestmark = pytest.mark.slow

PROGRESS = "".join(f"{n:>12,} {n % 100}% 1.20MB/s 0:00:01 {'.' * 60}\r" for n in range(200))
FULL = "write failed on /backup/a: No space left on device"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    raise KeyError(1)\n'


def said(text):
    output = Output(Mask({}))
    output.take(text.encode(), is_last=True)
    return output.captured()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{PROGRESS}{FULL}\n", FULL),
        (f"{PROGRESS}\n{FULL}\ncleanup done\n", FULL),
        (f"{FULL}\n{PROGRESS}done\r", f"{FULL} | done"),
        (f"{FULL}\r{PROGRESS}done\r", f"{FULL} | done"),
        (f"{FULL}\nrsync error: code 11\nsent 5 bytes\n", f"{FULL} | rsync error: code 11"),
        (f"{TRACEBACK}KeyError: 1\nclosing\n", "KeyError: 1"),
        ("ERROR: no quota\n5 loaded, 0 errors\nfailed: 0\n", "ERROR: no quota"),
        ("a\nb\n\nthe portal is shut\r\ncleanup done\n", "b | the portal is shut | cleanup done"),
        ("", ""),
    ],
)
def test_the_cause(text, cause):
    assert said(text).cause == cause


def test_a_long_line_keeps_both_ends():
    cause = said(f"tar: {'x/' * 900}: No space left on device").cause
    assert cause.startswith("tar: x") and cause.endswith("on device") and len(cause) < 450


def test_progress_does_not_push_the_rest_out_of_what_is_kept():
    assert said(f"{FULL}\n{PROGRESS}100%\r\nend\n").tail == f"{FULL}\n100%\nend\n"


@pytest.mark.parametrize(
    ("status", "output"),
    [
        ("failed", "Failed to create spool file /var/spool/exim4//input//1-D: Permission denied"),
        ("failed", "mail: cannot send message: Process exited with a non-zero status"),
        ("timeout", "postdrop: warning: mail_queue_enter: create file maildrop/1: Read-only"),
    ],
)
def test_a_mailer_that_fails_is_put_down_to_the_sandbox(status, output):
    run = Run(1, "a", "incremental", "manual", "", status=status, output=output)
    assert "sandbox = false" in remedy(Source("a"), run)
    assert "sandbox" not in remedy(Source("a", sandbox=False), run)
