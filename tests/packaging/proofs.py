"""`make deb-proofs`. Each installs large tools on a throwaway host: too slow for `make test`."""

import json
import re
import shutil

import pytest

from tests.live import images
from tests.live.host import Host
from tests.needs import PROJECT
from tests.packaging.wheels import copy_project


@pytest.fixture(params=images.SUITES)
def host(request):
    with Host(request.param) as booted:
        yield booted


def test_it_builds_offline_and_passes_lintian_and_its_autopkgtests(host):
    copy_project(host.path("/srv/tree"))
    host.apt_get("build-dep", "/srv/tree")
    host.apt_get("install", "lintian", "autopkgtest")
    host.run("/srv/tree/packaging/build-deb /srv/out", timeout=900)
    host.run("lintian --fail-on error,warning /srv/out/*.changes", timeout=900)
    host.install_package(next(host.path("/srv/out").glob("*.deb")))
    # The null runner cannot know that it is in a container.
    host.run(
        "autopkgtest --no-built-binaries --ignore-restrictions=isolation-container"
        " --summary=/srv/summary /srv/tree -- null",
        timeout=900,
    )
    assert host.out("cat /srv/summary").split() == ["under-root", "PASS", "timer", "PASS"]


def play(host, *options, here, elsewhere=()):
    """Gives whether the play succeeded, and the tasks that changed something."""
    hosts = {
        "here": {"ansible_connection": "local", "josh_units_sources": here},
        "elsewhere": {"josh_units_sources": elsewhere},
    }
    host.write("/srv/ansible/inventory.yml", json.dumps({"ingest": {"hosts": hosts}}))
    done = host.run(
        "cd /srv/ansible; ansible-playbook -i inventory.yml playbook.yml --limit here"
        f" -e josh_units_deb=/srv/{images.package().name} {' '.join(options)}",
        check=False,
        timeout=900,
    )
    print(done.stdout, done.stderr)
    tasks = done.stdout.split("TASK [")[1:]
    changed = [task.partition("]")[0] for task in tasks if re.search("^changed:", task, re.M)]
    return done.returncode == 0, changed


def test_the_playbook_changes_only_what_has_changed(host):
    def sources():
        return [row["source"] for row in host.json("josh-units status --json")]

    host.apt_get("install", "ansible-core", "python3-apt")
    shutil.copytree(PROJECT / "examples/ansible", host.path("/srv/ansible"))
    shutil.copy(images.package(), host.path("/srv"))
    both, install = ["disk-usage", "packages"], "Make the timers match"

    assert play(host, here=both, elsewhere=["packages"]) == (False, [])
    assert play(host, here=both)[1][-1] == install
    assert sources() == both
    for name in both:
        host.run(f"josh-units run {name}")
    assert play(host, here=both) == (True, [])

    host.run("rm /etc/systemd/system/josh-packages.timer")
    assert play(host, "--check", here=both) == (True, [install])
    assert not host.path("/etc/systemd/system/josh-packages.timer").exists()

    host.run("cd /tmp; josh-units add local -- true")
    moved = play(host, here=["packages"], elsewhere=["disk-usage"])
    assert moved == (True, ["Delete those that have left this host", install])
    assert sorted(sources()) == ["local", "packages"]
    assert host.show("josh-packages.timer", "ActiveState") == "active"

    added = host.path("/etc/josh-units/conf.d/local.toml")
    text, ours = added.read_text(), '[source.local]\ncommand = ["echo", "{{ 1 + 1 }}"]\n'
    host.write("/srv/ansible/sources/local.toml", ours)
    assert (play(host, here=["local", "packages"]), added.read_text()) == ((False, []), text)
    added.write_text(ours)
    assert play(host, here=["local", "packages"])[0]
    assert added.read_text().partition("\n")[2] == ours
