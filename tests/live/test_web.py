"""The socket-activated server on a real host."""

import json
import re
import time

import pytest

from josh_units.text.times import to_utc_text
from tests.live.host import CONFIG_FILE, DATABASE
from tests.needs import PROJECT, repeat, wait_for

SERVICE, SOCKET = "josh-units-web.service", "josh-units-web.socket"
TOKENS = "/var/lib/josh-units/tokens.json"
WORK = "/var/lib/josh-units/work"
SITE = "status.example.org"
CERTIFICATE = f"/etc/ssl/certs/{SITE}.pem"
ONLY_STATUS = ("-o", "/dev/null", "-w", "%{http_code}\n")
SOURCES = f"""
[source.nightly]
schedule = "0 2 29 2 *"
command = ["true"]

[source.deployed]
schedule = "0 3 29 2 *"
command = ["true"]

[source.quick]
mode = "on-demand"
command = ["true"]

[source.forger]
command = "echo x >> {TOKENS} || rm -f {TOKENS} || cat {TOKENS}"
sandbox = false

[source.hook]
mode = "on-demand"
command = ["true"]

[pool.narrow]
slots = 1

[source.hog]
command = "until test -e go; do sleep 0.2; done"
pool = "narrow"

[source.patient]
command = ["true"]
pool = "narrow"

[source.dependent]
command = ["true"]
depends_on = ["patient"]
"""
BURST = """
import http.client, sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

def post(_):
    connection = http.client.HTTPConnection("127.0.0.1", 8787, timeout=150)
    headers = {"Authorization": f"Bearer {sys.argv[1]}"}
    connection.request("POST", "/api/sources/quick/run", headers=headers)
    return connection.getresponse().status

with ThreadPoolExecutor(25) as pool:
    print(dict(Counter(pool.map(post, range(int(sys.argv[2]))))))
"""


@pytest.fixture(scope="module", autouse=True)
def _no_test_crashes_the_server(host):
    yield
    assert "Traceback" not in host.journal("-t", "josh-units-web")


@pytest.fixture
def closed(host):
    host.ensure_configured(SOURCES)


@pytest.fixture
def serving(host):
    host.ensure_configured(listening_on("127.0.0.1:8787"))
    assert get(host, "/metrics").returncode == 0


@pytest.fixture(scope="module")
def _nginx_installed(host):
    """It is unpacked inside the host, and masked meanwhile, so that nothing starts it."""
    host.apt_get("--download-only", "install", "nginx")
    host.run(f"""set -e
        systemctl mask nginx
        DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install nginx
        rm /etc/nginx/sites-enabled/default
        systemctl unmask nginx
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={SITE} \\
            -out {CERTIFICATE} -keyout /etc/ssl/private/{SITE}.key
    """)


@pytest.fixture
def proxy(host, serving, _nginx_installed):
    """Starts nginx afresh, with the guide's own configuration, at a location."""

    def start(location="/"):
        guide = (PROJECT / "docs/guides/publishing-a-status-page.md").read_text()
        (text,) = re.findall(r"```nginx\n(.*?)```", guide, re.DOTALL)
        text = text.replace("location / ", f"location {location} ")
        host.write("/etc/nginx/conf.d/josh-units.conf", text)
        host.run("systemctl start nginx")

    yield start
    host.run("systemctl stop nginx")


def through_proxy(host, path, *options, **more):
    curl = ["curl", "-sS", "-m", "120", "--resolve", f"{SITE}:443:127.0.0.1"]
    return host.out([*curl, "--cacert", CERTIFICATE, *options, f"https://{SITE}{path}"], **more)


def listening_on(address):
    return f'{SOURCES}\n[web]\nlisten = "{address}"\n'


def listen(host, address):
    return host.configure(listening_on(address))


def get(host, path, address="127.0.0.1:8787"):
    return host.run(["curl", "-fsSg", "-m", "120", f"http://{address}{path}"], check=False)


def post(host, name, token):
    command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "-X", "POST"]
    command += ["-H", f"Authorization: Bearer {token}"]
    return int(host.out([*command, f"http://127.0.0.1:8787/api/sources/{name}/run"]))


def test_an_install_soon_writes_the_published_files_and_opens_no_port(host):
    host.configure(
        f'{SOURCES}\n[web]\ndashboard_file = "/srv/www/status.html"\n'
        '[metrics]\ntextfile = "/srv/metrics/josh.prom"\n'
    )
    page = host.path("/srv/www/status.html")
    wait_for(lambda: page.exists() and host.path("/srv/metrics/josh.prom").exists())
    assert "nightly" in page.read_text()
    assert page.stat().st_mode & 0o777 == 0o644
    assert not list(host.path("/etc/systemd/system").glob("josh-units-web*"))


def test_an_address_that_cannot_be_had_is_refused_before_anything_is_written(host, closed):
    host.run("systemd-run --unit=squatter python3 -m http.server -b 127.0.0.1 -d /srv 8787")
    wait_for(lambda: get(host, "/").returncode == 0)
    for address, cause in (("127.0.0.1:8787", "is in use"), ("192.0.2.1:80", "not an address of")):
        host.write("/etc/josh-units/config.toml", listening_on(address))
        done = host.run("josh-units install", check=False)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    host.run("systemctl stop squatter")
    assert not list(host.path("/etc/systemd/system").glob("josh-units-web*"))


def test_the_first_request_starts_a_hardened_server_under_its_own_account(host, closed):
    host.run("userdel _josh-units-web")  # the package made it; after pip, `install` has to
    listen(host, "127.0.0.1:8787")
    assert host.show(SERVICE, "ActiveState") == "inactive"
    assert "Scheduled, never run" in get(host, "/").stdout
    pid = host.show(SERVICE, "MainPID")
    assert host.out(f"ps -o user:32= -p {pid}") == "_josh-units-web"
    host.run(f"systemd-analyze security --threshold=20 {SERVICE}")
    assert not listen(host, "127.0.0.1:8787")["changed"]
    assert host.show(SERVICE, "MainPID") == pid
    assert host.json("josh-units doctor --json") == []


def test_the_server_agrees_with_status_about_a_timer_stopped_behind_its_back(host, serving):
    for verb, state in (("stop", "misconfigured"), ("start", "new")):
        host.run(f"systemctl {verb} josh-nightly.timer")
        served = {r["source"]: r["state"] for r in json.loads(get(host, "/api/sources").stdout)}
        assert served["nightly"] == state
        assert served == {r["source"]: r["state"] for r in host.json("josh-units status --json")}
    assert 'josh_units_source_state{source="nightly",state="new"} 1' in get(host, "/metrics").stdout


def test_a_token_triggers_a_run_in_its_name_until_it_is_revoked(host, serving):
    token = host.out("josh-units token create deploy --source deployed")
    tries = [("deployed", "wrong"), ("quick", token), ("nothing", token), ("deployed", token)]
    assert [post(host, *one) for one in tries] == [401, 403, 404, 202]
    (run,) = wait_for(lambda: host.runs("deployed", "status = 'success'"))
    assert (run["triggered_by"], run["actor"]) == ("external", "deploy")
    host.run("josh-units pause deployed")
    assert post(host, "deployed", token) == 409
    host.run("josh-units token revoke deploy")
    assert post(host, "deployed", token) == 401


def test_neither_a_job_nor_the_server_can_write_tokens(host, closed):
    host.run("josh-units token create kept")
    before = host.path(TOKENS).read_text()
    assert host.run("josh-units run forger", check=False).returncode == 1
    assert host.run(f"test -w {TOKENS}", user="_josh-units-web", check=False).returncode == 1
    refused = host.run("josh-units token create mine", user="_josh-units", check=False)
    assert "needs root" in refused.stderr
    assert host.path(TOKENS).read_text() == before


@pytest.mark.parametrize("count", [200, repeat(1000)])
def test_many_triggers_are_all_accepted_and_leave_no_backlog(host, serving, count):
    """The job is instant, so the server and the runners, two users, keep opening the database."""
    token = host.out(f"josh-units token create burst-{count}")
    assert host.out(["python3", "-c", BURST, token, str(count)]) == str({202: count})
    ended = to_utc_text(time.time())
    wait_for(lambda: host.show("josh-units-trigger.service", "ActiveState") == "inactive")
    wait_for(lambda: not host.runs("quick", "status = 'running'"))
    assert {run["status"] for run in host.runs("quick")} == {"success"}
    assert len(host.runs("quick", f"started_at > '{ended}'")) <= 1


def test_oversized_and_slow_requests_are_refused(host, serving):
    curl = "curl -so /dev/null -w '%{http_code}' http://127.0.0.1:8787/api/sources/quick/run"
    assert host.out(f"{curl} -X POST -H 'Content-Length: 65537'") == "413"
    assert host.out(f"{curl} -X POST -H 'Content-Length: 10'") == "408"


def test_an_idle_server_exits_behind_a_proxy_and_a_trigger_starts_another(host, proxy):
    """With the unit as it is installed, so this takes its 30 seconds."""
    proxy()
    bearer = f"Authorization: Bearer {host.out('josh-units token create waker')}"
    assert through_proxy(host, "/", *ONLY_STATUS) == "200"
    wait_for(lambda: host.show(SERVICE, "ActiveState") == "inactive", 180)
    assert (host.show(SERVICE, "Result"), host.show(SOCKET, "SubState")) == ("success", "listening")
    assert host.run("pgrep -u _josh-units-web", check=False).returncode == 1
    answer = through_proxy(host, "/api/sources/hook/run", "-X", "POST", "-H", bearer)
    assert json.loads(answer) == {"source": "hook", "accepted": True}
    wait_for(lambda: host.runs("hook", "status = 'success' AND actor = 'waker'"))


@pytest.mark.parametrize("location", ["/", "/status/"])
def test_the_guides_nginx_passes_the_page_and_the_api(host, proxy, location):
    proxy(location)
    page = through_proxy(host, location, "--compressed", "--include")
    assert "Content-Encoding: gzip" in page
    assert "Cache-Control: no-store" in page
    assert 'data-source="nightly"' in page
    assert set(re.findall(r'(?:href|src)="(data:|.)', page)) == {"#", "data:"}
    rows = json.loads(through_proxy(host, f"{location}api/sources"))
    assert "nightly" in [row["source"] for row in rows]
    label = f"proxied-{len(location)}"
    token = host.out(f"josh-units token create {label}")
    for secret, size, status in (("wrong", 0, "401"), (token, 65536, "202"), (token, 65537, "413")):
        options = ("-H", f"Authorization: Bearer {secret}", "--data-binary", "@-", *ONLY_STATUS)
        path = f"{location}api/sources/hook/run"
        assert through_proxy(host, path, *options, input="x" * size) == status
    # Or the next test's trigger could be merged into this one.
    wait_for(lambda: host.runs("hook", f"status = 'success' AND actor = '{label}'"))


def test_the_guides_nginx_turns_away_a_flood(host, proxy):
    proxy()
    options = ("--parallel", *ONLY_STATUS)
    wait_for(lambda: "429" in through_proxy(host, "/nothing?[1-100]", *options).split())


def test_the_servers_account_can_write_nothing_but_the_database(host, serving):
    host.run("josh-units token create seen")
    others = [TOKENS, CONFIG_FILE, "/var/lib/josh-units", "/etc/systemd/system", f"{WORK}/hook"]
    # With the running server's ids, and in its own view of the files.
    seen = host.out(f"""set -e
        curl -fsSo /dev/null http://127.0.0.1:8787/metrics
        pid=$(systemctl show --value --property=MainPID {SERVICE})
        read -r user group groups < <(ps -o user:32=,gid=,supgid:200= -p $pid)
        echo $user $(grep CapEff /proc/$pid/status)
        nsenter --mount --target=$pid setpriv --reuid=$user --regid=$group --groups=$groups \\
            find {DATABASE} {" ".join(others)} -maxdepth 0 -writable
    """)
    assert seen.splitlines() == [f"_josh-units-web CapEff: {0:016}", DATABASE]


def test_the_api_tells_who_waits_for_whom(host, serving):
    def waits():
        rows = json.loads(get(host, "/api/sources").stdout)
        return {r["source"]: r["held_up_by"] for r in rows if r["is_waiting"] and r["held_up_by"]}

    host.run("josh-units trigger hog")
    wait_for(lambda: host.runs("hog", "status = 'running'"))
    host.run("josh-units trigger patient")
    wait_for(lambda: waits() == {"patient": ["hog"]})
    host.run("josh-units trigger dependent")
    wait_for(lambda: waits() == {"patient": ["hog"], "dependent": ["hog", "patient"]})
    host.write(f"{WORK}/hog/go", "")
    wait_for(lambda: host.runs("dependent", "status = 'success'"))
    assert waits() == {}


def test_a_changed_address_takes_effect_while_the_server_runs(host, serving):
    listen(host, "0.0.0.0:8787")  # which our own socket is in the way of
    assert get(host, "/metrics", "127.0.0.2:8787").returncode == 0
    listen(host, "127.0.0.1:80")
    assert get(host, "/metrics", "127.0.0.1:80").returncode == 0
    assert get(host, "/metrics").returncode == 7  # could not connect


def test_removing_listen_closes_the_port_and_ends_the_server(host, serving):
    host.configure(SOURCES)
    assert get(host, "/").returncode == 7
    assert [host.show(unit, "ActiveState") for unit in (SOCKET, SERVICE)] == ["inactive"] * 2
    assert not list(host.path("/etc/systemd/system").rglob("josh-units-web*"))
    assert "Traceback" not in host.journal("-t", "josh-units-web")


def test_the_server_refuses_to_run_as_root(host, closed):
    done = host.run("josh-units serve --listen 127.0.0.1:8787", check=False)
    assert (done.returncode, "never runs as root" in done.stderr) == (1, True)
