"""Write the man pages, the completions and the JSON Schema: python3 packaging/generate FOLDER"""

import json
import os
import sys
import time
from pathlib import Path

import roff
import shells
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from kinds import kind_in_words
from verbs import read_app

from josh_units import __version__
from josh_units.cli.main import app
from josh_units.config import keys
from josh_units.config.keys import json_schema

TEMPLATES = {
    "josh-units.1": "man/josh-units.1.j2",
    "josh-units.toml.5": "man/josh-units.toml.5.j2",
    "bash/josh-units": "completion/bash.j2",
    "zsh/_josh-units": "completion/zsh.j2",
    "fish/josh-units.fish": "completion/fish.j2",
}


def texts() -> dict[str, str]:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent.parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        comment_start_string="{##",  # shells write ${#words}
    )
    environment.filters.update(roff.FILTERS | shells.FILTERS, kind=kind_in_words)
    # The changelog's date, so that two builds give the same pages.
    moment = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    values = {
        "top": read_app(app),
        "keys": keys,
        "version": __version__,
        "date": time.strftime("%Y-%m-%d", time.gmtime(moment)),
    }
    made = {name: environment.get_template(file).render(values) for name, file in TEMPLATES.items()}
    return made | {"josh-units.schema.json": json.dumps(json_schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for name, text in texts().items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
