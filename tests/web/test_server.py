"""`serve --root`, over real sockets."""

import http.client
import re
import select
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from josh_units.commands.requests import request_run
from josh_units.web import access, server
from tests.needs import repeat, wait_for
from tests.site import Site

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CONFIG = '[source.gated]\ncommand = "until [ -e open ]; do sleep 0.1; done"'
RUN = "/api/sources/gated/run"
BIG_ANSWERS = """
import select, socket
from josh_units.web import server

def app(environ, start_response):
    start_response("200 OK", [])
    return [b"x" * 15_000_000]

server.SECONDS_TO_READ, server.SECONDS_TO_ASK = 1, 1000
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
select.select([listener], [], [])
server.Server(app, listener).run(1)
"""
SLOW_ANSWERS = """
import os, socket, time
from josh_units.web import server

def app(environ, start_response):
    os.write(1, b"asked\\n")
    time.sleep(2)
    start_response("200 OK", [])
    return [b"done"]

server.SECONDS_TO_ASK = 1
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
server.Server(app, listener).run(None)
"""


@contextmanager
def serving(site, *options):
    site.install(CONFIG)
    log = site.folder / "log"
    with log.open("w") as file:
        command = site.argv("serve", "--listen", "127.0.0.1:0", *options)
        process = subprocess.Popen(command, stderr=file)
    try:
        yield int(wait_for(lambda: re.search(r":(\d+)/", log.read_text()))[1]), process
    finally:
        (site.work("gated") / "open").touch()
        process.terminate()
    assert process.wait(60) == 0
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with serving(Site(tmp_path_factory.mktemp("served"))) as (number, _):
        yield number


def status(port, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, body, headers or {})
        return connection.getresponse().status


@pytest.mark.parametrize("triggers", [200, repeat(1000)])
def test_many_triggers_during_a_run_become_one_more_run(site, triggers):
    with serving(site) as (port, _):
        headers = {"Authorization": f"Bearer {access.create(site.scope, 'burst', [])}"}
        assert status(port, "POST", RUN, headers=headers) == 202
        wait_for(lambda: site.runs("gated"))
        with ThreadPoolExecutor(50) as pool:
            answers = pool.map(
                lambda _: status(port, "POST", RUN, headers=headers), range(triggers)
            )
            assert Counter(answers) == {202: triggers}
        (site.work("gated") / "open").touch()
        wait_for(lambda: len(site.runs("gated", "status = 'success'")) >= 2)
    assert len(site.runs("gated")) == 2
    assert site.sql("SELECT * FROM ingestion_queue") == []


def test_a_trigger_behind_a_detached_run_is_run_after_the_server_has_gone(site):
    with serving(site) as (port, process):
        headers = {"Authorization": f"Bearer {access.create(site.scope, 'late', [])}"}
        site.cli("run", "gated", "--detach")
        assert status(port, "POST", RUN, headers=headers) == 202
        process.terminate()
        process.wait(60)
    wait_for(lambda: site.runs("gated", "status = 'success' AND actor = 'late'"))


def test_a_new_server_runs_a_trigger_that_was_left_waiting(site):
    site.install(CONFIG)
    request_run(site.scope, "gated", "earlier")
    with serving(site):
        wait_for(lambda: site.runs("gated", "actor = 'earlier'"))


@pytest.mark.sqlite
def test_triggers_that_wait_for_the_database_do_not_hold_up_the_page(site):
    with serving(site) as (port, _), closing(sqlite3.connect(site.database)) as db:
        headers = {"Authorization": f"Bearer {access.create(site.scope, 'burst', [])}"}
        assert status(port, "GET", "/") == 200
        db.execute("BEGIN IMMEDIATE")
        posts = [http.client.HTTPConnection("127.0.0.1", port, timeout=120) for _ in range(20)]
        for post in posts:
            post.request("POST", RUN, headers=headers)
        assert status(port, "GET", "/") == 200
        assert select.select([post.sock for post in posts], [], [], 0)[0] == []
        db.rollback()
        for post in posts:
            with closing(post):
                assert post.getresponse().status == 202


def test_the_size_limits_are_the_stated_ones(port):
    assert status(port, "POST", RUN, b"x" * 65536) == 401
    assert status(port, "POST", RUN, headers={"Content-Length": "65537"}) == 413
    assert status(port, "GET", "/", headers={"Cookie": "x" * 16000}) == 200
    assert status(port, "GET", "/", headers={"Cookie": "x" * 16400}) == 431


def test_slow_clients_are_cut_off_and_hold_nobody_up(port):
    started = time.monotonic()
    silent = [socket.create_connection(("127.0.0.1", port), 120) for _ in range(20)]
    with socket.create_connection(("127.0.0.1", port), 120) as trickle:
        trickle.sendall(b"GET / HTTP/1.1\r\nX: ")
        assert status(port, "GET", "/metrics") == 200
        with suppress(ConnectionError):
            wait_for(lambda: select.select([trickle], [], [], 0.3)[0] or not trickle.send(b"x"))
        assert trickle.recv(100).startswith(b"HTTP/1.1 408")
    assert time.monotonic() - started >= server.SECONDS_TO_ASK
    for connection in silent:
        with connection:
            assert connection.recv(100) == b""


def test_a_client_that_does_not_read_its_answer_is_cut_off():
    with subprocess.Popen([sys.executable, "-c", BIG_ANSWERS], stdout=subprocess.PIPE) as process:
        address = ("127.0.0.1", int(process.stdout.readline()))
        with socket.create_connection(address) as client:
            client.sendall(b"GET / HTTP/1.1\r\n\r\n")
            # It is idle only once it has dropped us.
            assert process.wait(120) == 0
            assert 0 < len(client.makefile("rb").read()) < 15_000_000


def test_a_request_that_waits_for_us_outlasts_the_deadline_and_a_stop():
    with subprocess.Popen([sys.executable, "-c", SLOW_ANSWERS], stdout=subprocess.PIPE) as process:
        port = int(process.stdout.readline())
        with ThreadPoolExecutor(70) as pool:  # more than it has threads
            answers = pool.map(lambda _: status(port, "GET", "/"), range(70))
            for _ in range(70):
                process.stdout.readline()
            process.terminate()
            assert Counter(answers) == {200: 70}
        assert process.wait(60) == 0


def test_it_exits_when_idle(site):
    with serving(site, "--idle", "1s") as (_, process):
        assert process.wait(60) == 0


def test_an_address_that_is_taken_or_missing_is_named(site, port):
    site.install(CONFIG)
    taken = site.cli("serve", "--listen", f"127.0.0.1:{port}", code=2).stderr
    assert f"127.0.0.1:{port} is in use by another program" in taken
    assert "Give --listen" in site.cli("serve", code=2).stderr
