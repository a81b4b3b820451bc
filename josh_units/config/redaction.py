"""A source with its secrets hidden, for those who may not read them. Pure."""

from josh_units.guest.secrets import named_secrets, secrets_in_text
from josh_units.model.source import Source
from josh_units.shell.scripts import Command, interpreter_of

HIDDEN = "(hidden: it looks like a secret)"
ROOT_ONLY = "(hidden: only root can read it)"
REDACTED_FIELDS = ("command", "only_if", "stdin", "environment", "description", "is_redacted")


def without_secrets(source: Source) -> Source:
    """Hide each variable, command and input that holds a secret."""
    texts = [key for key, text in source.texts.items() if secrets_in_text(text)]
    return _hide(source, texts, [*named_secrets(dict(source.environment))], HIDDEN)


def for_operators(source: Source) -> Source:
    """Hide its secrets, and all that has come from a crontab, which was private."""
    if source.preset == "cron":
        hidden = _hide(source, [*source.texts], [*dict(source.environment)], ROOT_ONLY)
        return hidden._replace(description=source.description and ROOT_ONLY)
    return without_secrets(source)


def _hide(source: Source, texts: list[str], variables: list[str], note: str) -> Source:
    if source.is_redacted or not (texts or variables):
        return source
    return source._replace(
        command=_program_and(note, source.command) if "command" in texts else source.command,
        only_if=_program_and(note, source.only_if) if "only_if" in texts else source.only_if,
        stdin=note if "stdin" in texts else source.stdin,
        environment=tuple((k, note if k in variables else v) for k, v in source.environment),
        is_redacted=True,
    )


def _program_and(note: str, command: Command) -> Command:
    """Replace all but the program with the note. The units depend on where the program lies."""
    if not isinstance(command, str):
        return (command[0], note)
    return f"#!{interpreter[0]}\n{note}" if (interpreter := interpreter_of(command)) else note
