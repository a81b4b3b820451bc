"""dashboard, serve and token."""

from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options, terminal
from josh_units.cli.suggestions import VerbGroup
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.scope import Scope

_IDLE_UNDER_SYSTEMD = 30
_LABEL = typer.Argument(..., metavar="LABEL", show_default=False)

token = typer.Typer(
    cls=VerbGroup,
    help="Create, list and revoke tokens for the HTTP trigger.\n\n"
    "\b\nExample:\n  josh-units token create deploy --source crs-reports",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def dashboard(
    output: Optional[Path] = options.OUTPUT,
    details: bool = typer.Option(
        False, "--details", help="Add commands, errors and names of people. Not for the public."
    ),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Make the status page, as one HTML file.

    \b
    Example:
      josh-units dashboard --output /var/www/html/status.html
    """
    import json

    from josh_units.web import page, report

    made = report.read_report(options.scope_of(root), details=details)
    text = json.dumps(report.as_json(made), indent=2) + "\n" if as_json else page.render_page(made)
    terminal.write_document(output, text)


def serve(
    listen: Optional[str] = typer.Option(
        None, metavar="ADDRESS", help="Such as 127.0.0.1:8787. Default: listen under [web]."
    ),
    idle: Optional[str] = typer.Option(
        None, metavar="DURATION", help="Exit when unused so long. Default: 30s under systemd."
    ),
    root: Optional[Path] = options.ROOT,
) -> None:
    """Serve the page and the API, as the web socket does.

    \b
    Example:
      josh-units serve --root /tmp/try --listen 127.0.0.1:8787
    """
    import logging
    from functools import partial

    from josh_units.config.kinds import Address, read_address
    from josh_units.config.values import limit
    from josh_units.host import settings
    from josh_units.install import web_host

    scope = options.scope_of(root)
    seconds = None if idle is None else options.read_option("--idle", limit, idle)
    if scope.can_switch_user:
        hint = "Set listen under [web] and run `josh-units install`, or try it under --root DIR."
        raise JoshUnitsError("the server never runs as root", hint)
    web_host.require_libraries("`serve`")

    from josh_units.web.app import create_app
    from josh_units.web.server import Server, socket_from_systemd
    from josh_units.web.watcher import resume_triggers

    logging.basicConfig(format="%(message)s")
    if listener := socket_from_systemd():
        seconds = _IDLE_UNDER_SYSTEMD if idle is None else seconds
        return Server(create_app(scope), listener).run(seconds)
    configured = settings.read_host(scope).listen
    if not (address := listen or configured):
        raise BadInput("there is no address to listen on", "Give --listen 127.0.0.1:8787.")
    read = partial(read_address, lowest_port=0)
    listener = web_host.listen_on(options.read_option("--listen", read, address))
    bound = Address(*listener.getsockname()[:2])
    server = Server(create_app(scope), listener)
    if scope.is_trial:
        resume_triggers(scope)
    terminal.inform(f"Serving http://{bound}/ until Ctrl-C.")
    return server.run(seconds)


@token.command("create", cls=options.Verb)
def create_token(
    label: str = _LABEL,
    sources: Optional[list[str]] = typer.Option(
        None,
        "--source",
        metavar="NAME",
        help="What it may trigger, or a pattern. Default: all.",
    ),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Print a new token, this once.

    The label is recorded as the actor of each run that it triggers.

    \b
    Example:
      josh-units token create deploy --source crs-reports
    """
    from josh_units.store import lookup
    from josh_units.web import access

    scope = _token_scope(root)
    names = sorted(lookup.expand_patterns(scope, sources or ()))
    secret = access.create(scope, label, names)
    if as_json:
        terminal.print_json({"label": label, "sources": names or None, "token": secret})
    else:
        print(secret)
        terminal.inform("Keep it now: only its hash is stored.")


@token.command("list", cls=options.Verb)
def list_tokens(
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """List the tokens' labels and sources.

    \b
    Example:
      josh-units token list
    """
    from josh_units.host import settings
    from josh_units.host.tokens import read_tokens

    scope = _token_scope(root)
    settings.read_host(scope)
    found = read_tokens(scope)
    if as_json:
        terminal.print_json(
            [{"label": t.label, "sources": t.sources, "created_at": t.created_at} for t in found]
        )
    elif found:
        rows = [[t.label, t.created_at[:10], _covered(t.sources)] for t in found]
        terminal.print_table(["LABEL", "CREATED", "SOURCES"], rows)
    else:
        print("No tokens. Make one with `josh-units token create LABEL`.")


@token.command("revoke", cls=options.Verb)
def revoke_token(
    label: str = _LABEL,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Make a token useless, from the next request on.

    \b
    Example:
      josh-units token revoke deploy
    """
    from josh_units.web import access

    access.revoke(_token_scope(root), label)
    if as_json:
        terminal.print_json({"label": label, "revoked": True})
    else:
        print(f"Revoked {label}.")


def _covered(sources: list[str] | None) -> str:
    return "(all)" if sources is None else ", ".join(sources) or "(none)"


def _token_scope(root: Path | None) -> Scope:
    scope = options.scope_of(root)
    scope.require_rights("token")
    return scope
