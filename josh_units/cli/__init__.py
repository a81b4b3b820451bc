"""The command line, and the only place that prints for people.

Debian 12's typer sets the style: options are default values, since it ignores `Annotated`, and
`Optional` stands for `| None`. Each verb imports what it needs when it is called, to start quickly.
"""
