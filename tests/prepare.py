"""Set up a fresh machine, one step at a time, before the tests start side by side.

A test sets up what it lacks by itself. But among many, apt would replace systemd-analyze and perl
under the other tests, and two bootstraps would starve those that wait for a timer.
"""

import argparse

from tests.live import images
from tests.needs import PACKAGE_OF, can_install, install_missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--testing", action="store_true", help="bootstrap Debian testing too")
    suites = images.ALL_SUITES if parser.parse_args().testing else images.SUITES
    if not can_install():
        return  # each test says what it lacks
    install_missing(*PACKAGE_OF)
    for suite in suites:
        print(f"Debian {suite}: ", end="", flush=True)
        print(images.image(suite))
    print("The package: ", end="", flush=True)
    print(images.package())
    for version, commit in images.RELEASES.items():
        if images.has_commit(commit):
            print(f"The package of {version}: ", end="", flush=True)
            print(images.released_package(commit))


if __name__ == "__main__":
    main()
