"""What the tests of alerts share."""


def source(name, keys=""):
    return f'[source.{name}]\nschedule = "0 0 29 2 *"\ncommand = "true"\n{keys}\n'


def install(site, alerts, *sources):
    """With the sources `a` and `b`, unless others are given."""
    return site.install("".join(sources or map(source, "ab")) + f"[alerts]\n{alerts}")
