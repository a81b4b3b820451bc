"""Whatever a job hands the runner, which is root, is read without a crash and can be stored."""

import itertools
import json
import os
import re
import select
import signal
import sqlite3
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from josh_units.errors import BadInput
from josh_units.guest.masking import Mask, without_terminal_codes
from josh_units.guest.storable import MAX_REFERENCE_BYTES, MAX_STATE_BYTES
from josh_units.host.env_file import MAX_BYTES, parse_env_file
from josh_units.host.processes import find_process
from josh_units.host.service_table import LOADER_VARIABLES
from josh_units.model.run import EarlierAttempts, Run
from josh_units.model.source import Source
from josh_units.runner import job_files, variables
from josh_units.runner.checkpoints import Checkpoints, References
from josh_units.runner.job_files import JobFiles, RecordCount, take_count
from josh_units.runner.journal import Journal
from josh_units.runner.outcome import judge, summary
from josh_units.runner.output import TAIL_BYTES, CapturedOutput, Output
from josh_units.runner.rights import Rights
from josh_units.runner.supervise import Ending, Supervisor, parse_report
from josh_units.runner.tree import Exit, ProcessTree, is_agent
from josh_units.runner.variables import loader_variables, read_variables
from josh_units.shell.failures import FailureLog
from josh_units.store.checkpoints import read_earlier_work, write
from josh_units.store.session import open_session

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

SECRET = "zq-s3cr3t-zq"
VARIABLES = {"TOKEN": SECRET}
MASK = Mask(VARIABLES)
DEEP = b"[" * 100_000
ODD = [b"\0", b"\n", b"\r", b" ", b"\xff", b"\xed\xa0\x80", "²٣".encode(), b"9" * 30, b"-", b"\\"]


def made_of(*pieces):
    piece = st.sampled_from([*ODD, *pieces]) | st.binary(max_size=3)
    return st.lists(piece, max_size=14).map(b"".join)


TEXT = st.sampled_from(["done", "{}", "[]", "\ud800", '{"a":"\ud800"}', "\0<0>", "{0}", SECRET])
VALUE = st.recursive(
    TEXT | st.sampled_from([None, True, -1, 0, 7, 2**63, 1.5, float("nan")]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
SOUND = {"stage": "done", "discovered": 1, "failed": 0, "loaded": 1}
KEYS = st.sampled_from([*SOUND, "error", "warning", "state"])
REPORT = st.dictionaries(KEYS, VALUE, max_size=2).map(lambda odd: json.dumps(SOUND | odd).encode())


def assert_can_be_stored(ending, source):
    outcome = judge(ending, source, "incremental", 60, EarlierAttempts(0, 0), MASK.clean)
    with sqlite3.connect(":memory:") as db:
        stored = db.execute(f"SELECT {', '.join('?' * len(outcome))}", outcome).fetchone()
    assert stored == outcome
    assert SECRET not in f"{outcome}{summary(1, outcome, 1)}"


@settings(max_examples=300)
@given(REPORT | made_of(b"{", b"}", b'"stage"', b":"))
@example(b'{"stage":' + DEEP)
@example(json.dumps(SOUND | {"state": DEEP.decode()}).encode())
@example(json.dumps(SOUND | {"loaded": 2**63}).encode())
def test_a_report(line):
    report = parse_report(line) or {}
    assert isinstance(json.loads(report.get("state", "{}").encode()), dict)
    assert_can_be_stored(
        Ending(0, None, False, CapturedOutput(), report), Source("a", min_records=1)
    )


def test_a_sound_report_is_kept_whole():
    report = SOUND | {"stage": "saving context.state", "error": "e", "state": '{"a": 1}'}
    assert parse_report(json.dumps(report).encode()) == report


@settings(max_examples=200)
@given(made_of(b"pipe 1 ", b"stop 1 2 ", b"7 ", b"\t", b"$(", SECRET.encode()), st.integers(0, 1))
def test_the_notes_of_a_script(data, code):
    log = FailureLog()
    log.take(data + b"\n")
    ending = Ending(code, None, False, CapturedOutput(), {}, notes=log.failures())
    assert_can_be_stored(ending, Source("a", command="one\ntwo"))


@settings(max_examples=200)
@given(made_of(b"42", b"+", b"_", SECRET.encode()))
def test_a_count(tmp_path, data):
    (tmp_path / "count").write_bytes(data)
    count = take_count(str(tmp_path / "count"), MASK)
    assert (count.records is None) == bool(count.problem)
    assert_can_be_stored(
        Ending(0, None, False, CapturedOutput(), {}, count), Source("a", command="true")
    )


@settings(max_examples=200)
@given(st.lists(made_of(b"\x1b[", b"1m", b"error", b"zq-s3c", b"r3t-zq", b"x" * 3000), max_size=5))
def test_output(reads):
    output = Output(MASK)
    relayed = b"".join([*map(output.take, reads), output.take(b"", is_last=True)])
    assert relayed == MASK.hide(without_terminal_codes(b"".join(reads)))
    assert len(output.captured().tail) <= TAIL_BYTES
    assert_can_be_stored(Ending(1, None, False, output.captured(), {}), Source("a", command="true"))


@settings(max_examples=200)
@given(st.lists(made_of(b"<0>", b"<", b"0>").filter(bool), max_size=4), made_of(b"<0>"))
@example([b"\0", b"<0>"], b"\0<0>")
def test_no_line_of_a_job_sets_its_priority_in_the_journal(monkeypatch, reads, error):
    monkeypatch.setattr("josh_units.host.journald.is_stream", lambda _: True)
    journal, written = Journal(), []
    journal.backlog = SimpleNamespace(write=lambda _, data: written.append(data))
    for data in reads:
        journal.relay(data)
    journal.log(error.decode(errors="replace"))
    assert not re.search(rb"(\A|[\n\0])<0>", b"".join(written))


@pytest.fixture
def db(site):
    site.install('[source.a]\ncommand = "true"')
    site.cli("run", "a")
    with open_session(site.scope) as records:
        yield records


BODY = made_of(b"12") | VALUE.map(lambda value: json.dumps(value).encode())
PAIR = st.tuples(VALUE | VALUE.map(json.dumps), VALUE).map(lambda pair: json.dumps(pair).encode())
KIND = st.sampled_from([b"state ", b"kept ", b"failed ", b"loaded ", b""])


@settings(max_examples=200)
@given(st.lists(st.tuples(KIND, BODY | PAIR).map(b"".join), max_size=4))
@example([kind + DEEP for kind in (b"state ", b"failed ", b"loaded ")])
@example([b"kept -1"])
def test_the_progress_of_a_class(db, lines):
    run = Run(1, "a", "incremental", "manual", "")
    checkpoints = Checkpoints(run, None, None, MASK, References(VARIABLES, []))
    for line in lines:
        checkpoints.take(line)
    db.sql.query("BEGIN")
    write(db, "a", run.id, checkpoints.held)
    assert isinstance(json.loads(db.sql.value("SELECT state FROM ingestion_state") or "{}"), dict)
    rows = db.sql.query("SELECT reference, error FROM ingestion_failed_items")
    References(VARIABLES, [reference for reference, _ in rows])
    assert SECRET not in "".join(error for _, error in rows)
    kept = read_earlier_work(db, run._replace(id=2, attempt=2), is_class=False).attempts.kept
    assert 0 <= kept * 101 < 2**63  # SQLite adds up those of all attempts
    db.sql.query("ROLLBACK")


def progress_after(lines, inherited=()):
    run = Run(1, "a", "incremental", "manual", "")
    checkpoints = Checkpoints(run, None, None, MASK, References(VARIABLES, inherited))
    for line in lines:
        checkpoints.take(line.encode())
    return checkpoints.held


def failed(reference, error="e"):
    return f"failed {json.dumps([reference, error])}"


def test_failed_references_are_limited_over_all_runs_and_the_state_passes_none_that_is_lost():
    lines = ['state {"a": 1}', *(failed(str(n)) for n in range(19_999, 20_009)), 'state {"a": 2}']
    held = progress_after([*lines, failed("0")], inherited=[*map(str, range(19_999))])
    assert (held.state, list(dict(held.references))) == ('{"a": 1}', ["19999", "0"])


@pytest.mark.parametrize(
    "line",
    [
        failed(json.dumps("x" * (MAX_REFERENCE_BYTES - 1))),
        failed('${"' + '\\"' * 100),  # the search for its strings would take quadratic time
        'loaded "1"',
        "state " + json.dumps({"a": "x" * MAX_STATE_BYTES}),
    ],
    ids=["long reference", "no JSON", "never failed", "large state"],
)
def test_progress_that_the_driver_would_not_send_is_not_held(line):
    assert progress_after([line]) == (None, None, ())


def test_the_largest_progress_of_the_driver_is_held_with_a_short_error():
    state = json.dumps({"a": "x" * (MAX_STATE_BYTES - 9)})
    reference = json.dumps("x" * (MAX_REFERENCE_BYTES - 2))
    held = progress_after([failed(reference, "e" * 100_000), f"state {state}"])
    assert (held.state, len(dict(held.references)[reference].error)) == (state, 1000)


def test_a_class_that_floods_its_runner_fails(site):
    lines = """b"".join(b'failed ["%d", "e"]\\n' % n for n in range(20_001))"""
    site.write(
        "flood.py",
        f"""
        class Flood:
            def discover(self, context):
                with open(4, "wb", closefd=False) as reports:
                    reports.write({lines})
                context.state["last"] = 1
                return []
            fetch = parse = load = discover
        """,
    )
    keys = f'python = "{sys.executable}"\nworking_directory = "{site.folder}"'
    site.install(f'[source.a]\nclass = "flood:Flood"\n{keys}')
    site.cli("run", "a", code=1)
    assert "20,000" in site.runs("a")[-1]["error"]
    assert len(site.sql("SELECT 1 FROM ingestion_failed_items")) == 20_000
    assert not site.sql("SELECT 1 FROM ingestion_state")


@pytest.fixture
def _no_hang():
    def fail(*_):
        pytest.fail("it hangs")

    before = signal.signal(signal.SIGALRM, fail)
    signal.alarm(10)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


@pytest.fixture
def _stopped_before_exec(monkeypatch, _no_hang):
    """As another job of the same user can do, once the child has become that user."""

    def stop(*_):
        os.kill(os.getpid(), signal.SIGSTOP)
        raise FileNotFoundError(2, "not there")

    monkeypatch.setattr("josh_units.runner.rights.find_program", stop)
    monkeypatch.setattr("josh_units.runner.rights._EXEC_TIMEOUT", 0.01)


@pytest.mark.usefixtures("_stopped_before_exec")
def test_a_child_that_is_stopped_before_its_exec_is_watched_as_the_job(tmp_path):
    with open(tmp_path / "output", "wb") as output:
        pid = Rights().spawn([b"job"], "/", {}, {2: output.fileno()})
    os.waitpid(pid, os.WUNTRACED)
    os.kill(pid, signal.SIGCONT)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 127
    assert (tmp_path / "output").read_text() == "cannot start job: not there"


@pytest.mark.usefixtures("_stopped_before_exec")
def test_the_removal_of_a_tmpdir_is_given_up_if_it_stalls(site, monkeypatch):
    monkeypatch.setattr(job_files, "_REMOVE_TIMEOUT", 0.01)
    left = site.path("/var/cache/josh-units/a/tmp/left")
    left.mkdir(parents=True)
    files = JobFiles(site.scope, Source("a"), Run(1, "a", "incremental", "manual", ""))
    assert files.prepare(Rights(), "/")["TMPDIR"] == str(left.parent)


def cause_of_end(output, reap, wait):
    """Watch a job whose time is up."""
    tree = SimpleNamespace(reap=reap, is_empty=lambda: True)
    files = SimpleNamespace(take_count=lambda _: RecordCount(), notes=None)
    job = SimpleNamespace(pid=1, output=output, reports=None, tree=tree, files=files)
    signals = SimpleNamespace(wait=wait, stop_at=None, shutdown_at=None, asked_to_end=False)
    supervisor = Supervisor(job, Source("a"), None, None, signals, None, MASK)
    return supervisor.watch(0, lambda: 1).cut_short_by


@pytest.fixture
def pipe():
    ends = os.pipe()
    yield ends
    for end in ends:
        os.close(end)


@pytest.mark.usefixtures("_no_hang")
def test_a_job_that_reads_its_own_output_first_does_not_stall_the_runner(pipe):
    def wait(_, descriptors):
        os.write(pipe[1], b"x")
        ready = select.select(descriptors, [], [])[0]
        with open(f"/proc/self/fd/{pipe[1]}", "rb", 0) as as_the_job_can:
            as_the_job_can.read(1)
        return ready

    assert cause_of_end(pipe[0], list, wait) == "timeout"


def test_orphans_without_end_do_not_hold_off_the_timeout(pipe):
    def reap():
        yield from itertools.repeat(Exit(2, "true", 0), 100_000)
        pytest.fail("it reaps for as long as there are orphans")

    assert cause_of_end(pipe[0], reap, lambda *_: []) == "timeout"


def test_a_process_group_is_signalled_only_while_it_is_the_jobs(monkeypatch):
    monkeypatch.setattr("josh_units.runner.tree.adopt_orphans", lambda: None)
    sent, tree = [], ProcessTree(Rights())
    monkeypatch.setattr("josh_units.runner.tree.signal_quietly", lambda pid, _: sent.append(pid))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as job:
        tree.send_to_group(job.pid, 0)
    tree.send_to_group(job.pid, 0)  # by now the number may be anyone's
    assert sent == [-job.pid]


@settings(max_examples=100)
@given(made_of(b"ssh", b"/", b" -", b"N", b"[mux]", b"x" * 200))
def test_the_arguments_of_a_process(data):
    assert b"ssh" in data or not is_agent("job", data.decode(errors="replace"))


@pytest.mark.usefixtures("_no_hang")
def test_an_env_file_that_takes_too_long_fails_the_run(site, tmp_path, monkeypatch):
    monkeypatch.setattr(variables, "_TIME_TO_READ", 0.05, raising=False)
    (tmp_path / "env").write_text("A=" + "${" * 400_000)
    # As Debian 12's python-dotenv searches a value.
    reference = re.compile(r"\$\{[^}:]*(?::-[^}]*)?\}")
    monkeypatch.setattr("dotenv.variables.parse_variables", reference.findall)
    source = Source("a", env_file=str(tmp_path / "env"), env_syntax="dotenv")
    with pytest.raises(BadInput, match="could not be read within"):
        read_variables(site.scope, source)


ENV_FILE = made_of(b"A=", b"LD_PRELOAD=", b"${A}", b"${", b"}", b":-", b"'", b'"', b"export ", b"#")


@settings(max_examples=300)
@given(ENV_FILE, st.sampled_from([None, "systemd", "dotenv"]))
def test_an_env_file(data, syntax):
    for name, value in parse_env_file(data, syntax, {}).values.items():
        assert name and "=" not in name and b"\0" not in f"{name}{value}".encode()


@pytest.mark.parametrize("syntax", [None, "dotenv"])
@pytest.mark.parametrize(
    "lines", [b"A=${A}${A}\n" * 20, b"B=" + b"${A}" * 2000, b"B=${A}\n" * 2000]
)
def test_an_env_file_cannot_grow_past_its_limit(syntax, lines):
    reading = parse_env_file(b"A=" + b"x" * 1000 + b"\n" + lines, syntax, {})
    assert re.search("1 MB|128 KB", reading.error.message)
    assert sum(map(len, reading.values.values())) <= MAX_BYTES + 1000


@settings(max_examples=200)
@given(ENV_FILE)
def test_an_environment_file_of_the_unit(tmp_path, data):
    (tmp_path / "env").write_bytes(data)
    found = loader_variables([("EnvironmentFile", str(tmp_path / "env"))])
    assert found.keys() <= set(LOADER_VARIABLES) and "\0" not in "".join(found.values())


@pytest.mark.parametrize("name", [b") Z 1 1 1 ", b"\n) (\xff", b"(("])
def test_the_name_of_a_process(name):
    rename = f"open('/proc/self/comm', 'wb', 0).write({name!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-IS", "-c", rename], **pipes) as process:
        process.stdout.readline()
        assert find_process(process.pid).parent == os.getpid()
        process.communicate(b"\n")
