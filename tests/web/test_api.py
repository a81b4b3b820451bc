"""The routes, through Flask's test client."""

import fcntl
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import pytest

from josh_units.host.tokens import read_tokens
from josh_units.model.paths import LOCK_DIR, TOKENS_FILE, lock_file
from josh_units.store.session import open_session
from josh_units.store.writing import writing
from josh_units.web import access
from josh_units.web.app import SingleFlight, create_app
from tests.needs import wait_for

pytestmark = pytest.mark.both_engines

CONFIG = """
[source.a]
command = 'echo "$#" > arguments; env > variables; cat > input'
[source.ab]
command = "true"
[source.held]
command = "true"
mode = "paused"
"""


@pytest.fixture
def client(site):
    site.install(CONFIG)
    return create_app(site.scope).test_client()


def bearer(site, *sources):
    return {"Authorization": f"Bearer {access.create(site.scope, 'deploy', sources)}"}


def nothing_was_asked(site):
    waiting = site.sql("SELECT 1 FROM ingestion_queue")
    return not waiting and not site.sql("SELECT 1 FROM ingestion_runs")


def test_a_trigger_runs_the_job_in_the_tokens_name_and_passes_it_nothing(site, client):
    answer = client.post(
        "/api/sources/a/run?args=smuggled", headers=bearer(site, "a"), json={"args": ["smuggled"]}
    )
    assert (answer.status_code, answer.json) == (202, {"source": "a", "accepted": True})
    (run,) = wait_for(lambda: site.runs("a", "status = 'success'"))
    assert (run["triggered_by"], run["actor"], run["mode"]) == ("external", "deploy", "incremental")
    seen = {file.name: file.read_text() for file in site.work("a").iterdir()}
    assert (seen["arguments"], seen["input"]) == ("0\n", "")
    assert "smuggled" not in seen["variables"]


def test_the_token_is_checked_before_anything_else(site, client):
    assert client.post("/api/sources/a/run").status_code == 401  # with no token file at all
    good = bearer(site)["Authorization"]
    stored = read_tokens(site.scope)[0].sha256
    wrong = ["", "Bearer", "Bearer ", "Bearer é", f"Bearer {stored}", good[:-1], good + "x"]
    for header in (*wrong, good.replace("Bearer", "Basic"), good.removeprefix("Bearer ")):
        for name in ("a", "held", "unknown", "a/b", "a//b"):
            answer = client.post(f"/api/sources/{name}/run", headers={"Authorization": header})
            assert answer.status_code == 401
            assert answer.headers["WWW-Authenticate"].startswith("Bearer")
    assert nothing_was_asked(site)


@pytest.mark.parametrize(
    ("scope", "name", "status"),
    [
        (["ab"], "a", 403),
        (["a"], "held", 403),
        (["a"], "unknown", 404),
        ([], "..%2Fhost", 404),
        ([], "a%00", 404),
        ([], "held", 409),
    ],
)
def test_a_refusal_has_its_own_status_and_asks_for_no_run(site, client, scope, name, status):
    answer = client.post(f"/api/sources/{name}/run", headers=bearer(site, *scope))
    assert (answer.status_code, list(answer.json)) == (status, ["error"])
    assert nothing_was_asked(site)


def test_a_token_out_of_its_scope_is_told_so_as_rfc_6750_has_it(site, client):
    answer = client.post("/api/sources/a/run", headers=bearer(site, "ab"))
    challenge = 'Bearer realm="josh-units", error="insufficient_scope", scope="a"'
    assert answer.headers["WWW-Authenticate"] == challenge


def test_a_trigger_is_run_once_another_program_lets_go_of_the_lock(site, client):
    with site.path(lock_file(LOCK_DIR, "a")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        headers = bearer(site)
        assert client.post("/api/sources/a/run", headers=headers).status_code == 202
        # This one's watcher tries all that is ready, the older trigger first.
        assert client.post("/api/sources/ab/run", headers=headers).status_code == 202
        wait_for(lambda: site.runs("ab", "status = 'success'"))
        assert not site.runs("a")
        assert "A trigger is waiting" in client.get("/").text
    wait_for(lambda: site.runs("a", "status = 'success'"))


def test_only_a_post_triggers(site, client):
    answer = client.get("/api/sources/a/run", headers=bearer(site))
    assert (answer.status_code, "POST" in answer.headers["Allow"]) == (405, True)
    assert client.get("/static/page.css").json == {"error": "not found"}
    assert nothing_was_asked(site)


def test_a_change_shows_in_the_very_next_answer(site, client):
    headers = bearer(site)
    assert client.get("/api/sources").json[0]["source"] == "held"
    site.sql("UPDATE ingestion_sources SET schedule_mode = 'paused' WHERE name = 'ab'")
    assert client.get("/api/sources").json[0]["source"] == "ab"
    access.revoke(site.scope, "deploy")
    assert client.post("/api/sources/a/run", headers=headers).status_code == 401


@pytest.mark.sqlite
def test_broken_state_gives_503_with_the_cause_in_the_log_only(site, client, caplog):
    headers = bearer(site)
    site.path(TOKENS_FILE).write_text("{")
    site.database.unlink()
    answers = [client.get(path) for path in ("/", "/api/sources", "/metrics")]
    for answer in (*answers, client.post("/api/sources/a/run", headers=headers)):
        assert (answer.status_code, "/" in answer.text) == (503, False)
    page = client.get("/", headers={"Accept": "text/html,application/xml;q=0.9,*/*;q=0.8"})
    assert (page.status_code, page.mimetype, "state.db" in page.text) == (503, "text/html", False)
    assert client.get("/", headers={"Accept": "*/*"}).mimetype == "application/json"
    assert "state.db is missing" in caplog.text
    assert "tokens.json is damaged" in caplog.text


def test_triggers_give_up_behind_a_write_that_is_stuck(site, client, monkeypatch, caplog):
    monkeypatch.setattr("josh_units.web.app.SECONDS_BEHIND_A_WRITE", 0)
    post = partial(client.application.test_client(use_cookies=False).post, headers=bearer(site))
    with ThreadPoolExecutor() as pool:
        with open_session(site.scope) as db, writing(db):
            answers = as_completed([pool.submit(post, "/api/sources/ab/run") for _ in range(2)])
            assert next(answers).result().status_code == 503
            assert "an earlier trigger is still waiting" in caplog.text
        assert next(answers).result().status_code == 202
    wait_for(lambda: site.runs("ab", "status = 'success'"))


def test_a_request_never_gets_a_reading_that_began_before_it():
    made, may_finish, got = [], threading.Event(), {}

    def make():
        made.append(number := len(made) + 1)
        may_finish.wait()
        return number

    shared = SingleFlight(make)
    first, second = (
        threading.Thread(target=lambda name=name: got.update({name: shared.get()}))
        for name in ("first", "second")
    )
    first.start()
    wait_for(lambda: made, every=0.01)
    second.start()
    may_finish.set()
    first.join()
    second.join()
    assert got == {"first": 1, "second": 2}
