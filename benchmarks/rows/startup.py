"""Three verbs on a small install, beside the import of typer alone."""

from rows import measure as m

m.install(m.configuration(map(m.daily, range(6))))
for words in (["convert", "0 2 * * *", "--timezone", m.ZONE], ["status"], ["--help"]):
    pairs = [
        (m.seconds(["josh-units", *words]), m.seconds(["python3", "-c", "import typer"]))
        for _ in range(15)
    ]
    m.report(f"{words[0]} / import typer", pairs, 2)
