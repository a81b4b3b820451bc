"""Taking a source's secrets out of a backfill's arguments, before anything stores or shows them."""

from josh_units.errors import BadInput
from josh_units.guest.secrets import named_secrets
from josh_units.host import unit_variables
from josh_units.host.env_file import read_env_file
from josh_units.host.scope import Scope
from josh_units.install.env_files import SET_BY_SYSTEMD
from josh_units.model.arguments import Arguments, conceal
from josh_units.store import lookup


def without_secrets(scope: Scope, name: str, args: Arguments) -> Arguments:
    """Put placeholders for the secrets of that source, which its runner fills in again."""
    if not args:
        return args
    source = lookup.source_here(scope, name).source
    variables = unit_variables.possible_secrets(source.service)
    if source.env_file:
        outer = dict.fromkeys(SET_BY_SYSTEMD, "") | variables | scope.environment_of(source)
        try:
            variables |= read_env_file(source.env_file, source.env_syntax, outer).values
        except BadInput:
            if not scope.needs_sudo:  # whoever needs it can start no run, and so stores nothing
                raise
    return conceal(args, variables | named_secrets(dict(source.environment)))
