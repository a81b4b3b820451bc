"""Settings that would cut a runner off from the cluster's database. Nothing here connects."""

import pytest

from josh_units.config.loader import load
from josh_units.install.database_access import cut_off_runners

FEED = '[source.feed]\ncommand = "true"\n'


@pytest.mark.parametrize(
    ("service", "refused"),
    [
        ("PrivateNetwork = true", "PrivateNetwork"),
        ("PrivateNetwork = false", None),
        ('IPAddressDeny = "any"', "IPAddressDeny"),
        ('IPAddressDeny = "192.0.2.0/24"', "IPAddressDeny"),
        ('IPAddressDeny = "any", IPAddressAllow = "192.0.2.1"', "IPAddressDeny"),
        ('IPAddressDeny = "any", IPAddressAllow = "192.0.2.0/24"', None),
        ('IPAddressDeny = "localhost multicast"', None),
        ('RestrictAddressFamilies = "~AF_INET"', "RestrictAddressFamilies"),
        ('RestrictAddressFamilies = "none"', "RestrictAddressFamilies"),
        ('RestrictAddressFamilies = ["", "AF_UNIX"]', "RestrictAddressFamilies"),
        ('RestrictAddressFamilies = "AF_PACKET"', None),  # which adds to the sandbox's
        ('RestrictNetworkInterfaces = "lo"', "RestrictNetworkInterfaces"),
        ('SystemCallFilter = "~@mount @network-io"', "SystemCallFilter"),
        ('SystemCallFilter = "~socketpair"', None),
        ('InaccessiblePaths = "-FOLDER"', "InaccessiblePaths"),
        ('TemporaryFileSystem = "FOLDER:ro"', "TemporaryFileSystem"),
        ('TemporaryFileSystem = "FOLDER", BindReadOnlyPaths = "FOLDER/url"', None),
    ],
)
def test_only_what_blocks_a_server_or_the_url_is_refused(site, service, refused):
    url = site.write("url", "postgresql://josh@192.0.2.1,192.0.2.2/josh")
    table = service.replace("FOLDER", str(site.folder))
    text = f'[cluster]\ndatabase_url_file = "{url}"\n{FEED}service = {{ {table} }}'
    errors = list(cut_off_runners(site.scope, load(site.scope, site.write("config.toml", text))))
    assert [f"service.{refused} " in error.message for error in errors] == [True] * bool(refused)


@pytest.mark.slow
def test_install_refuses_and_a_refresh_warns(join, monkeypatch):
    text = FEED + 'service.IPAddressDeny = "any"'
    with monkeypatch.context() as patches:  # as 0.3 installed it
        patches.setattr("josh_units.install.database_access.cut_off_runners", lambda *_: ())
        a = join("a", text)
    assert "cut its runner off" in a.refusal(text)
    assert "cut its runner off" in a.cli("install", "--refresh").stderr
