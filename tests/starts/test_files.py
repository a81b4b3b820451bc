"""`watch`: which files a run is given, and when they start one. The folders and scans are real."""

import json
import os
import signal
import sys
import time

import pytest

from josh_units.host import disks, listing
from josh_units.host.listing import Scan, wait_for_any
from josh_units.host.manager import Service
from josh_units.host.settings import read_source
from josh_units.model import files
from josh_units.model.start import Reply, Request
from josh_units.services.health_pass import record_pass
from josh_units.store import Store
from josh_units.text.times import DAY, HOUR
from tests.fakes import NOON, FakeSystemd, with_commands
from tests.site import Site

pytestmark = pytest.mark.both_engines
on_sqlite = pytest.mark.sqlite


def scanned(*patterns):
    scan = Scan([*map(str, patterns)])
    while not scan.listing:
        wait_for_any([scan], 1)
    return scan.listing


class Inbox:
    """The folder of the source `a`, on a disk whose clock is not ours, as NFS has."""

    def __init__(self, site, systemd):
        self.site, self.systemd, self.folder = site, systemd, site.folder / "inbox"
        self.folder.mkdir()

    def install(self, keys="", pattern="*.csv", name="a"):
        self.site.install(
            with_commands(f'[source.{name}]\nwatch = "{self.folder}/{pattern}"\n{keys}')
        )

    def put(self, *names, text="1"):
        """Write files that keep one old date. Their ctime moves only with the kernel's tick."""
        for file in (self.folder / name for name in names):
            before = file.stat().st_ctime_ns if file.exists() else None
            file.parent.mkdir(parents=True, exist_ok=True)
            while not file.exists() or file.stat().st_ctime_ns == before:
                file.write_text(text)
                os.utime(file, (1e9, 1e9))

    def given(self, name="a"):
        """The files of the run that is going, or None if none is."""
        attempt = self.systemd.attempts.get(name)
        return attempt and [os.path.relpath(path, self.folder) for path in attempt.ticket.files]

    def after(self, seconds=0):
        self.systemd.clock.sleep(seconds)
        self.systemd.dispatch()
        return self.given()

    def settled(self):
        self.after()
        return self.after(31)

    def load(self, *names):
        self.put(*names)
        assert self.settled() == list(names)
        self.systemd.end("a")

    def recorded(self):
        rows = self.site.sql("SELECT path, state FROM ingestion_files")
        return {os.path.relpath(row["path"], self.folder): row["state"] for row in rows}


@pytest.fixture
def inbox(site, systemd, monkeypatch):
    monkeypatch.setattr(disks, "local_devices", set)
    return Inbox(site, systemd)


def test_a_file_is_handed_over_once_it_has_settled_and_then_not_again(site, systemd, inbox, clock):
    inbox.put("old.csv", "other.txt", ".partial.csv")
    inbox.install()
    assert inbox.after() is None
    assert systemd.wake_at == pytest.approx(clock.now + 30, abs=0.01)
    assert inbox.after(29) is None
    assert inbox.after(2) == ["old.csv"]
    systemd.end("a")
    assert (inbox.settled(), systemd.wake_at) == (None, None)
    [run] = site.runs("a")
    assert (run["cause"], run["triggered_by"], run["files_given"]) == ("files", "external", 1)


def test_a_change_that_keeps_size_and_date_counts(systemd, inbox):
    inbox.install()
    inbox.put("x.csv")
    for text in "234":
        assert inbox.after(31) is None
        inbox.put("x.csv", text=text)
    assert inbox.settled() == ["x.csv"]
    inbox.put("x.csv", "y.csv", text="5")  # while the run that has it goes on
    systemd.end("a")
    assert inbox.settled() == ["x.csv", "y.csv"]
    inbox.put("y.csv", text="6")
    inbox.settled()
    systemd.end("a")
    assert inbox.after() == ["y.csv"]


@on_sqlite
def test_on_a_local_disk_a_file_has_settled_by_its_ctime(inbox, clock, monkeypatch):
    monkeypatch.setattr(disks, "local_devices", lambda: {inbox.folder.stat().st_dev})
    clock.now = time.time() + 20
    inbox.put("x.csv")
    inbox.install()
    assert inbox.after() is None
    clock.now = (inbox.folder / "x.csv").stat().st_ctime + 30.1
    assert inbox.after() == ["x.csv"]


@on_sqlite
def test_a_clock_that_is_set_back_does_not_keep_a_file_waiting(inbox, clock):
    inbox.install()
    inbox.put("x.csv")
    inbox.after()
    clock.offset = -DAY
    assert inbox.settled() == ["x.csv"]


def test_after_a_failed_series_it_waits_for_another_file_or_a_person(site, systemd, inbox):
    inbox.install('retry = ["1m"]')
    inbox.put("x.csv")
    inbox.settled()
    systemd.end("a", "failed")
    assert (inbox.after(), inbox.after(61)) == (None, ["x.csv"])
    systemd.end("a", "failed")
    assert inbox.after(DAY) is None
    inbox.put("y.csv")
    assert inbox.settled() == ["x.csv", "y.csv"]
    systemd.end("a", "interrupted", was_stopped=True)
    assert inbox.settled() is None
    systemd.fire("a", "manual")
    assert inbox.given() == ["x.csv", "y.csv"]
    systemd.end("a")
    assert set(inbox.recorded().values()) == {"done"}


def test_an_interrupted_run_starts_again_but_not_for_ever(site, systemd, inbox):
    inbox.install()
    inbox.put("x.csv")
    inbox.settled()
    while inbox.after(2):
        systemd.end("a", "interrupted")
    assert (len(site.runs("a")), inbox.recorded()) == (10, {"x.csv": "pending"})


@pytest.mark.parametrize("leaves", ["nothing", "a bare mount point", "a file"])
def test_a_folder_that_is_away_loses_and_repeats_nothing(site, systemd, inbox, leaves):
    inbox.install()
    inbox.load("done.csv")
    site.cli("pause", "a")
    inbox.put("waiting.csv")
    assert inbox.settled() is None
    away = inbox.folder.rename(site.folder / "away")
    {"a file": inbox.folder.touch, "a bare mount point": inbox.folder.mkdir}.get(leaves, str)()
    site.cli("resume", "a")
    assert (inbox.settled(), inbox.after(30 * DAY), len(site.runs("a"))) == (None, None, 1)
    if leaves == "a file":
        inbox.folder.unlink()
    away.rename(inbox.folder)
    assert inbox.after() == ["waiting.csv"]


def test_only_what_is_gone_is_forgotten(site, inbox):
    inbox.install(pattern="**/*.csv")
    inbox.load("2026/z.csv", "x.csv", "y.csv")
    (inbox.folder / "x.csv").unlink()
    (inbox.folder / "2026").rename(site.folder / "archive")
    inbox.install(pattern="**/*.cvs")
    inbox.after()
    inbox.install(pattern="**/*.csv")
    assert (inbox.settled(), [*sorted(inbox.recorded())]) == (None, ["2026/z.csv", "y.csv"])
    inbox.after(91 * DAY)
    inbox.load("new.csv")
    assert inbox.recorded().keys() == {"y.csv", "new.csv"}


def test_a_file_whose_row_is_deleted_is_new(site, inbox):
    inbox.install()
    inbox.load("x.csv", "y.csv")
    site.sql("DELETE FROM ingestion_files WHERE path LIKE ?", "%y.csv")
    assert inbox.settled() == ["y.csv"]


def test_ticks_get_the_files_and_backfills_do_not(site, systemd, inbox, clock):
    inbox.install('schedule = "0 13 * * *"\ntimezone = "UTC"\nrandomized_delay = "0s"')
    inbox.put("x.csv")
    inbox.after()
    clock.sleep(31)
    for request, given in ((Request("backfill"), []), (Request(args=("acme",)), ["x.csv"])):
        systemd.fire("a", "manual", request)
        assert inbox.given() == given
        systemd.end("a")
    clock.now = NOON + HOUR
    systemd.fire("a")
    assert inbox.given() == ["x.csv"]
    systemd.end("a")
    assert inbox.settled() is None


@on_sqlite
def test_a_manual_source_gets_its_files_only_when_it_is_run(site, systemd, inbox):
    inbox.install('mode = "manual"')
    inbox.put("x.csv")
    assert (inbox.settled(), list(site.units.glob("*.path"))) == (None, [])
    systemd.fire("a", "manual")
    assert inbox.given() == ["x.csv"]


def queue_a_start(inbox):
    inbox.install()
    inbox.put("x.csv")
    inbox.after()
    inbox.systemd.clock.sleep(31)
    with Store(inbox.site.scope) as store:
        source = read_source(store.scope, "a").source
        store.record_scan(source, scanned(*source.watch), store.scan_number("a"))
        assert [entry.cause for entry in store.queued_starts()] == ["files"]


def test_a_start_that_finds_no_file_pending_runs_nothing(site, systemd, inbox):
    queue_a_start(inbox)
    inbox.put("x.csv", text="2")
    assert not systemd.fire("a", "files")
    assert (site.runs("a"), site.sql("SELECT * FROM ingestion_queue")) == ([], [])
    assert inbox.after(31) == ["x.csv"]


def test_a_runner_that_cannot_see_the_folder_fails_once(site, systemd, inbox):
    queue_a_start(inbox)
    away = inbox.folder.rename(site.folder / "away")
    systemd.fire("a", "files")
    [run] = site.runs("a")
    assert run["error"] == f"cannot list {inbox.folder} (No such file or directory)"
    away.rename(inbox.folder)
    assert (inbox.settled(), inbox.recorded()) == (None, {"x.csv": "pending"})


@on_sqlite
def test_no_path_is_handed_over_that_only_a_row_names(site, systemd, inbox):
    queue_a_start(inbox)
    other = site.write("other.csv", "1").stat()
    version = f"{other.st_size} {other.st_mtime_ns} {other.st_ctime_ns}"
    row = f"'a', '{site.folder}/other.csv', '{version}', '1', 'pending', '', NULL, NULL"
    site.sql(f"INSERT INTO ingestion_files VALUES ({row})")
    site.sql("UPDATE ingestion_sources SET files_known = 2")
    systemd.fire("a", "files")
    assert inbox.given() == ["x.csv"]
    systemd.end("a")
    assert inbox.recorded() == {"x.csv": "done", "../other.csv": "pending"}


def test_a_scan_that_another_has_overtaken_is_not_recorded(site, inbox):
    inbox.install()
    source = read_source(site.scope, "a").source
    with Store(site.scope) as store:
        number, empty = store.scan_number("a"), scanned(*source.watch)
        inbox.load("x.csv")
        assert store.record_scan(source, empty, number).is_outdated
    assert inbox.settled() is None


@on_sqlite
def test_a_blackout_and_a_condition_only_put_the_files_off(site, systemd, inbox):
    inbox.install('blackout = "* 12 * * *"\ntimezone = "UTC"\nonly_if = "false"')
    inbox.put("x.csv")
    assert (inbox.settled(), systemd.wake_at) == (None, NOON + HOUR)
    systemd.reply = Reply()
    assert (inbox.after(HOUR), inbox.after(2), systemd.asked) == (None, None, ["a"])
    systemd.reply = Reply(is_yes=True)
    assert inbox.after(300) == ["x.csv"]


def test_a_rerun_for_an_earlier_date_leaves_the_files_to_a_run_of_today(site, systemd, inbox):
    inbox.install()
    for name in ("x.csv", "y.csv"):
        systemd.clock.sleep(24 * HOUR)
        inbox.put(name)
        inbox.settled()
        systemd.end("a", "failed")
    older, newer = site.runs("a")
    for run, given in ((older, []), (newer, ["x.csv", "y.csv"])):
        systemd.fire("a", "manual", Request(rerun_of=run["id"], local_date=run["local_date"]))
        assert inbox.given() == given
        systemd.end("a")
    assert (set(inbox.recorded().values()), systemd.states()) == ({"done"}, {"a": "ok"})


def test_accepting_an_unusual_run_makes_its_files_done(site, systemd, inbox):
    inbox.install('unusual = "fail"')
    inbox.put("x.csv")
    inbox.settled()
    systemd.end("a", "failed", unusual="loaded 1 record", error="loaded 1 record")
    assert inbox.recorded() == {"x.csv": "pending"}
    site.cli("accept", "a")
    assert inbox.recorded() == {"x.csv": "done"}


def test_a_renamed_source_keeps_its_record(systemd, inbox):
    inbox.install()
    inbox.load("x.csv")
    inbox.put("y.csv")
    inbox.install('renamed_from = "a"', name="b")
    inbox.settled()
    assert inbox.given("b") == ["y.csv"]


@pytest.mark.slow
def test_the_hosts_of_a_shared_source_hand_each_file_over_once(
    tmp_path, clock, server, database, monkeypatch
):
    monkeypatch.setattr(disks, "local_devices", set)
    hosts = []
    for name in ("one", "two", "bystander"):
        site = Site(tmp_path / name)
        site.join(server, database, name)
        hosts.append(Inbox(site, FakeSystemd(site, clock)))
    one, two, bystander = hosts
    two.folder = one.folder
    for host in (one, two):
        host.install("shared = true")
    bystander.site.install(with_commands("[source.b]"))
    one.put("x.csv")
    assert (bystander.after(), one.recorded()) == (None, {})
    assert (one.after(), two.after(31), one.after()) == (None, ["x.csv"], None)
    two.systemd.end("a")
    assert (one.settled(), two.settled()) == (None, None)


@on_sqlite
def test_a_hung_mount_keeps_no_other_source_waiting(site, systemd, inbox, monkeypatch):
    gate, real_open = site.folder / "gate", os.open
    os.mkfifo(gate)
    monkeypatch.setattr(os, "open", lambda path, *rest, **more: (
        real_open(gate, os.O_RDONLY) if path == "/hung" else real_open(path, *rest, **more)
    ))  # fmt: skip
    real_start = systemd.start

    def start(name, instance):
        """Let the hung scan end only now, with an error of its own and not by its time limit."""
        os.close(real_open(gate, os.O_WRONLY))
        return real_start(name, instance)

    monkeypatch.setattr(systemd, "start", start)
    inbox.put("x.csv")
    hung = '[source.hung]\nwatch = "/hung/*"'
    inbox.install(f'settle = "0s"\n{hung}')
    assert inbox.after() == ["x.csv"]
    [row] = site.sql("SELECT files_problem FROM ingestion_sources WHERE name = 'hung'")
    assert row["files_problem"] == "cannot list /hung (Not a directory)"


@on_sqlite
def test_a_scan_that_gets_no_answer_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "STALL_TIMEOUT", 1)
    (tmp_path / "x").touch()
    with monkeypatch.context() as patches:  # or the removal of the folder would hang too
        patches.setattr(os, "lstat", lambda *_, **__: signal.pause())
        found = scanned(tmp_path / "*")
    assert found.problem == f"the scan of {tmp_path} ended early, or gave no answer for 1s"
    assert found.folders() == {}


@on_sqlite
def test_each_health_pass_has_the_dispatcher_scan(site, systemd, inbox):
    inbox.install()
    systemd.woken.clear()
    with Store(site.scope) as store:
        record_pass(store)
    assert Service.DISPATCHER in systemd.woken


@pytest.mark.parametrize(
    ("patterns", "wanted", "problem"),
    [
        (["*.csv"], ["a.csv", "link.csv"], None),
        (["a.csv", "?.txt", "[a-b].csv"], ["a.csv", "b.txt"], None),
        ([".*"], [".hidden.csv"], None),
        (["d*/*.csv", "dir.csv/*"], ["dir.csv/c.csv"], None),
        (["dir.csv/**"], ["dir.csv/c.csv", "dir.csv/deep/d.csv"], None),
        (["*/*.csv"], ["dir.csv/c.csv"], "linked is a link to a folder, and is not followed"),
        (["linked/*.csv"], ["linked/c.csv"], None),
        (["dir.csv"], [], "dir.csv is a folder: to watch its files, write"),
        (["*.txt"], ["b.txt"], "two\\nlines.txt has a line break in its name: rename it"),
        (["gone/*", "a.*"], ["a.csv"], "gone (No such file or directory)"),
    ],
)
def test_what_a_pattern_matches(tmp_path, patterns, wanted, problem):
    (tmp_path / "dir.csv/deep").mkdir(parents=True)
    for name in ("a.csv", "b.txt", ".hidden.csv", "two\nlines.txt", "dir.csv/c.csv"):
        (tmp_path / name).touch()
    (tmp_path / "dir.csv/deep/d.csv").touch()
    os.mkfifo(tmp_path / "fifo.csv")
    for name, target in {"link.csv": "a.csv", "dangling.csv": "no", "linked": "dir.csv"}.items():
        (tmp_path / name).symlink_to(target)
    found = scanned(*(tmp_path / pattern for pattern in patterns))
    paths = [path + name for path, folder in found.folders().items() for name in folder.files]
    assert sorted(os.path.relpath(path, tmp_path) for path in paths) == wanted
    assert problem in found.problem if problem else found.problem is None


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 2)
    for name in ("a.csv", "b.csv", "c.txt"):
        (tmp_path / name).touch()
    assert scanned(tmp_path / "*.csv").problem is None
    assert scanned(tmp_path / "*").problem.startswith("more than 2 files match watch")


def test_systemd_is_not_asked_to_watch_a_network_mount(tmp_path, monkeypatch):
    fstab = [["server:/export", f"{tmp_path}/nfs", "nfs4", "defaults"]]
    monkeypatch.setattr(disks, "_table", lambda path: fstab if path == "/etc/fstab" else [])
    (tmp_path / "link").symlink_to("nfs/inbox")
    site = Site(tmp_path)
    patterns = [f"{tmp_path}/{one}" for one in ("nfs/in/*", "link/*", "100% sure/*/x")]
    site.install(with_commands(f"[source.a]\nwatch = {json.dumps(patterns)}"))
    lines = (site.units / "josh-a.path").read_text().splitlines()
    assert [one for one in lines if "PathCh" in one] == [f"PathChanged={tmp_path}/100%% sure/"]
    site.install(with_commands("[source.a]"))
    assert [*site.units.rglob("*.path"), *site.units.glob("*files*")] == []


NAMES = [b"back\\xff slash.csv", "caf\u00e9 '%s?.csv".encode(), b"latin-\xe9.csv"]
CLASS = """
import json

class Loader:
    def discover(self, context):
        json.dump(context.files, open("seen", "w"))
        return []
    def fetch(self, reference): ...
    def parse(self, fetched): ...
    def load(self, records): ...
"""


def test_a_command_and_a_class_get_any_name_under_root(site):
    (folder := site.folder / "inbox").mkdir()
    paths = [os.path.join(os.fsencode(folder), name) for name in NAMES]
    for path in paths:
        open(path, "wb").close()
    site.write("app/loader.py", CLASS)
    site.install(f"""
        [source.a]
        watch = "inbox/*.csv"
        settle = "0s"
        command = 'cat "$JOSH_FILES" >> seen'
        [source.b]
        watch = "inbox/*.csv"
        settle = "0s"
        class = "loader:Loader"
        python = "{sys.executable}"
        working_directory = "app"
    """)
    for _ in range(2):
        site.cli("health-pass")
    assert (site.work("a") / "seen").read_bytes().splitlines() == paths
    assert [*map(os.fsencode, json.loads((site.folder / "app/seen").read_text()))] == paths
    assert ([len(site.runs(name)) for name in "ab"], os.listdir(site.work("a"))) == (
        [1, 1],
        ["seen"],
    )


@on_sqlite
def test_a_further_file_is_told_from_any_other_change(site, inbox):
    inbox.put("x.csv", "y.csv")
    before = scanned(inbox.folder / "*")
    inbox.put("z.csv")
    inbox.put("z.csv")  # a tick of the kernel later than the others
    [added] = scanned(inbox.folder / "*").added_since(before.digest).values()
    assert [*added.files] == ["z.csv"]
    inbox.put("x.csv")
    assert scanned(inbox.folder / "*").added_since(before.digest) is None
    (inbox.folder / "x.csv").unlink()
    assert scanned(inbox.folder / "*").added_since(before.digest) is None


def test_a_new_mode_or_hard_link_does_not_make_a_file_new(inbox):
    inbox.install()
    inbox.put("a.csv", "b.csv")
    assert inbox.settled() == ["a.csv", "b.csv"]
    (inbox.folder / "a.csv").chmod(0o400)  # by the job, before it ends
    inbox.after(1)
    inbox.systemd.end("a")
    os.link(inbox.folder / "b.csv", inbox.folder / "b.archived")
    assert inbox.settled() is None
    inbox.put("b.csv", text="2")
    assert inbox.settled() == ["b.csv"]
