"""What `install` refuses in a configuration that loads. A refresh only warns, as `doctor` does."""

from collections.abc import Iterator

from josh_units.config.loader import Config
from josh_units.errors import BadInput
from josh_units.host.scope import Scope
from josh_units.host.service_table import values_of, words_of
from josh_units.install import database_access, privacy, script_syntax, secret_files
from josh_units.model.paths import OPERATORS


def objections(scope: Scope, config: Config, *, is_installing: bool) -> list[BadInput]:
    """Return all that `install` refuses. If it `is_installing`, leave out what it corrects."""
    return [
        *privacy.secrets_in_units(config),
        *secret_files.exposures(scope, config, skip_own_folder=is_installing),
        *_operators_as_group(config),
        *database_access.cut_off_runners(scope, config),
        *script_syntax.mistakes(config),
    ]


def _operators_as_group(config: Config) -> Iterator[BadInput]:
    for name, source in config.sources.items():
        is_chosen = values_of(source.service, "Group")[-1:] == [OPERATORS]
        if is_chosen and OPERATORS not in words_of(source.service, "SupplementaryGroups"):
            yield BadInput(
                f"{config.places[name]}: service.Group is {OPERATORS}, which jobs are kept out of",
                "Name another. To let it control every source, add it to SupplementaryGroups too.",
            )
