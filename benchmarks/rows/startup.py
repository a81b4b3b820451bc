"""Three verbs on a small install, beside the import of typer alone."""

from rows import measure as m

PAIRS = 9
COMMANDS = {
    "`convert`": ["convert", "0 2 * * *", "--timezone", m.ZONE],
    "`status`, six sources": ["status"],
    "`--help`": ["--help"],
}


def run(pairs, shrink):
    m.install(m.configuration(map(m.daily, range(6))))
    m.stop_health_timer()
    for what, words in COMMANDS.items():
        times = [
            (m.seconds(["josh-units", *words]), m.seconds(["python3", "-c", "import typer"]))
            for _ in range(pairs)
        ]
        m.report(what, "`python3 -c 'import typer'`", times, 2)
