"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated, NamedTuple

import typer

from statekit.cli import authoring, by_hand, editing, reading, refactoring, restoring, storing
from statekit.cli.habits import as_statekit_spells_them, with_two_dashes
from statekit.cli.help import GroupedCommands
from statekit.cli.report import Report
from statekit.cli.streams import guard_streams
from statekit.cli.wiring import INTERRUPTED, register
from statekit.errors import StatekitError, refuse_windows
from statekit.interrupts import treat_signals_as_ctrl_c

Command = Callable[..., object]


class Subcommands(NamedTuple):
    name: str
    help: str
    commands: list[Command]


_SNAPSHOTS = Subcommands(
    "snapshots",
    "List, check and delete what the store holds.\n\nExample: statekit snapshots list",
    [storing.list_, storing.verify, storing.prune, storing.delete],
)
_CONVERT = Subcommands(
    "convert",
    "Bring over tfmigrate's and old Terragrunt's files.\n\n"
    "Example: statekit convert tfmigrate migrations/",
    [authoring.tfmigrate, authoring.terragrunt],
)
_REFACTOR = Subcommands(
    "refactor",
    "Change the code and the state together.\n\n"
    "Example: statekit refactor for-each aws_iam_user.team",
    [
        refactoring.rename,
        refactoring.for_each,
        refactoring.extract,
        refactoring.split,
        refactoring.upgrade,
    ],
)
# By task, as `--help` lists them.
COMMANDS: dict[str, list[Command | Subcommands]] = {
    "The main job": [storing.backup, _REFACTOR, editing.plan, editing.apply, restoring.rollback],
    "Look at a state": [
        *(reading.list_, reading.show, reading.diff, reading.graph),
        *(reading.inventory, reading.doctor, reading.validate, reading.pull),
    ],
    "Make one change, with no playbook": [
        *(editing.mv, editing.rm, editing.untaint, editing.replace_provider),
        *(editing.upgrade, editing.downgrade, by_hand.edit, by_hand.push, restoring.copy),
    ],
    "Get a playbook": [authoring.suggest, authoring.playbooks, _CONVERT],
    "See what happened, and go back": [
        *(reading.log, storing.history, reading.versions),
        *(editing.restore, restoring.revert, restoring.recover, _SNAPSHOTS, storing.purge),
    ],
    "Handle locks": [restoring.freeze, restoring.unfreeze, restoring.unlock],
}
_HELP = """Reviewed, reversible surgery on Terraform and OpenTofu state.

Example: statekit backup && statekit apply rekey.yaml

\b
`statekit COMMAND --help` explains a command and its flags.
Exit codes: 0 done; 1 refused, and nothing written; 2 changes found (only
with --detailed-exitcode); 3 locked; 4 partly done."""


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


def _name(command: Command | Subcommands) -> str:
    if isinstance(command, Subcommands):
        return command.name
    return command.__name__.rstrip("_").replace("_", "-")


def build_app(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are left out: building them all takes a while."""
    known = {_name(each): (task, each) for task, members in COMMANDS.items() for each in members}
    app = typer.Typer(
        help=_HELP,
        cls=GroupedCommands,
        callback=_root,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        rich_markup_mode=None,  # The brackets in an address are not markup.
    )
    for name, (task, command) in known.items():
        if only in known and name != only:
            continue
        if isinstance(command, Subcommands):
            app.add_typer(group := typer.Typer(help=command.help), name=name, rich_help_panel=task)
            for member in command.commands:
                register(group, _name(member), member, group=name)
        else:
            register(app, name, command, task)
    return app


def main() -> None:
    # A large state is millions of objects with no cycles, which the collector would rescan.
    gc.set_threshold(1_000_000, 50, 100)
    try:
        refuse_windows()
        treat_signals_as_ctrl_c()
        guard_streams()
        arguments = as_statekit_spells_them(sys.argv[1:])
        command = typer.main.get_command(build_app(arguments[0]))
        arguments = with_two_dashes(command, arguments)
        code = command.main(arguments, prog_name="statekit", standalone_mode=False)
    except StatekitError as error:
        Report(is_verbose=False).warn(error.diagnostics)
        code = error.exit_code
    except typer.TyperException as error:  # A usage error. Its own code, 2, means "changes" here.
        error.show()  # type: ignore[attr-defined]
        code = 1
    except KeyboardInterrupt:
        code = INTERRUPTED
    gc.freeze()  # Or Python would scan everything once more on its way out.
    sys.exit(code)
