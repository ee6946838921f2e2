"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from statekit.cli import authoring, by_hand, editing, reading, restoring, storing
from statekit.cli.console import Console
from statekit.cli.options import Common
from statekit.cli.streams import guard_streams
from statekit.cli.wiring import INTERRUPTED, refuse_one_dash, register
from statekit.errors import StatekitError
from statekit.interrupts import treat_signals_as_ctrl_c

Command = Callable[..., object]
COMMANDS: list[Command] = [
    *(storing.backup, editing.plan, editing.apply, restoring.rollback),
    *(editing.mv, editing.rm, editing.replace_provider, editing.untaint),
    *(editing.upgrade, editing.downgrade, by_hand.edit, by_hand.push),
    *(reading.log, editing.restore),
    *(restoring.revert, restoring.recover, restoring.copy, storing.history, reading.versions),
    *(reading.list_, reading.show, reading.pull, reading.diff, reading.validate, reading.doctor),
    *(restoring.freeze, restoring.unfreeze, restoring.unlock),
    *(reading.graph, authoring.suggest, authoring.playbooks),
]
GROUPS: dict[str, tuple[str, list[Command]]] = {
    "snapshots": (
        "List, check and delete what the store holds.\n\nExample: statekit snapshots list",
        [storing.list_, storing.verify, storing.prune, storing.delete],
    ),
    "convert": (
        "Bring over tfmigrate's and old Terragrunt's files.\n\n"
        "Example: statekit convert tfmigrate migrations/",
        [authoring.tfmigrate, authoring.terragrunt],
    ),
}
_HELP = """Reviewed, reversible surgery on Terraform and OpenTofu state.

Example: statekit backup && statekit apply rekey.yaml

Exit codes: 0 done; 1 refused, nothing written; 2 changes found (--detailed-exitcode);
3 locked; 4 partly done."""


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"statekit {version('statekit')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _name(command: Command) -> str:
    return command.__name__.rstrip("_").replace("_", "-")


def build_app(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are left out: building them all takes a while."""
    known = {*map(_name, COMMANDS), *GROUPS}
    wanted = {only} if only in known else known
    app = typer.Typer(
        help=_HELP,
        callback=_root,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        rich_markup_mode=None,  # The brackets in an address are not markup.
    )
    for command in (command for command in COMMANDS if _name(command) in wanted):
        register(app, _name(command), command)
    for name, (text, commands) in GROUPS.items():
        if name in wanted:
            app.add_typer(group := typer.Typer(help=text), name=name)
            for command in commands:
                register(group, _name(command), command)
    return app


def main() -> None:
    # A large state is millions of objects with no cycles, which the collector would rescan.
    gc.set_threshold(1_000_000, 50, 100)
    treat_signals_as_ctrl_c()
    guard_streams()
    arguments = sys.argv[1:] or ["--help"]
    if arguments[0] == "replace-provider":  # The legacy source -/aws is no flag.
        arguments = [f"provider.{a[2:]}" if a.startswith("-/") else a for a in arguments]
    try:
        command = typer.main.get_command(build_app(arguments[0]))
        refuse_one_dash(command, arguments)
        code = command.main(arguments, prog_name="statekit", standalone_mode=False)
    except StatekitError as error:
        code = Console(arguments[0], Common()).fail(error)
    except typer.TyperException as error:  # A usage error. Its own code, 2, means "changes" here.
        error.show()  # type: ignore[attr-defined]
        code = 1
    except KeyboardInterrupt:
        code = INTERRUPTED
    gc.freeze()  # Or Python would scan everything once more on its way out.
    sys.exit(code)
