"""The syntaxes of an `env_file`. They stand apart from its reader, which most fires never load."""

from typing import Literal

Syntax = Literal["systemd", "dotenv"]
