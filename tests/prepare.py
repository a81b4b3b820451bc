"""Set up a fresh machine before the tests start side by side.

A test sets up what it lacks by itself. But among many, apt would replace systemd-analyze and perl
under the other tests, and two bootstraps would starve those that wait for a timer.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

from tests.live import images
from tests.needs import PACKAGE_OF, can_install, install_missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--testing", action="store_true", help="bootstrap Debian testing too")
    suites = images.ALL_SUITES if parser.parse_args().testing else images.SUITES
    if not can_install():
        return  # each test says what it lacks
    install_missing(*PACKAGE_OF)
    print("The package:", images.package(), flush=True)  # which installs the tools to build it
    commits = filter(images.has_commit, images.RELEASES.values())
    with ThreadPoolExecutor() as pool:
        made = [pool.submit(images.package_layer, suite) for suite in suites]
        made += [pool.submit(images.released_package, commit) for commit in commits]
        for one in made:
            print("For the tests:", one.result(), flush=True)


if __name__ == "__main__":
    main()
