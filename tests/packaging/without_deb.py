"""What the live tests of pip and pipx share."""

import hashlib
import shutil
import tempfile

from tests.live import images
from tests.needs import one_at_a_time, wait_for
from tests.packaging.wheels import METADATA, copy_project, make_repository, pip

# A booted host has no network. Compiling every library would double the time.
OFFLINE = "export PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/libraries PIP_COMPILE=0; set -e;"
_CONFIG = """
    [source.hello]
    schedule = "* * * * *"
    randomized_delay = "0"
    command = "id -un > who"
"""


def prepare(host):
    give_libraries(host)
    host.write("/etc/josh-units/config.toml", _CONFIG)


def give_libraries(host):
    """PyPI's, for the host's own Python."""
    shutil.copytree(_libraries(host.out("python3 -V").split()[1]), host.path("/srv/libraries"))


def wheel(host):
    tree = copy_project(host.path("/srv/tree"))
    pip("wheel", "--no-deps", "--wheel-dir", host.path("/srv"), tree)
    shutil.rmtree(tree)
    return f"/srv/{next(host.path('/srv').glob('*.whl')).name}"


def git_url(host):
    make_repository(host.path("/srv/repository"))
    host.apt_get("install", "git")
    return "git+file://localhost/srv/repository"  # pipx cannot parse a URL without a host


def assert_nothing_is_written(host):
    assert host.out("find /etc/systemd /var/lib -name 'josh-*'") == ""
    assert host.out("getent passwd _josh-units", check=False) == ""


def assert_installs_and_fires(host, prefix):
    assert_nothing_is_written(host)
    if "/usr/local/bin" not in host.out("sudo printenv PATH"):  # the manual's step for such a host
        host.run("ln -s /usr/local/bin/josh-units /usr/bin/")
    assert host.json("sudo josh-units install --json")["added"] == ["hello"]
    [run, *_] = wait_for(lambda: host.runs("hello", "status != 'running'"), 150, every=1)
    assert (run["status"], run["triggered_by"]) == ("success", "scheduler")
    assert host.path("/var/lib/josh-units/work/hello/who").read_text() == "_josh-units\n"
    assert f"{prefix}/bin/python3" in host.show("josh-hello.service", "ExecStart")


def _libraries(python):
    wanted = [*METADATA["project"]["dependencies"], "pip", "setuptools", "wheel"]
    digest = hashlib.sha256(repr(wanted).encode()).hexdigest()[:10]
    folder = images.CACHE / "wheels" / f"{python}-{digest}"
    with one_at_a_time(f"wheels-{python}"), tempfile.TemporaryDirectory() as scratch:
        if not folder.exists():
            # For another Python pip takes only wheels, and sdnotify is published without one.
            pip("wheel", "--no-deps", "--wheel-dir", scratch, "sdnotify")
            pip(
                *("download", "--dest", f"{scratch}/all", "--find-links", scratch),
                *("--python-version", python, "--only-binary=:all:", *wanted),
            )
            folder.parent.mkdir(exist_ok=True)
            shutil.move(f"{scratch}/all", folder)
    return folder
