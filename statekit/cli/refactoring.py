"""The commands that change the code and the state together."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TextIO

from statekit.cli.console import Console
from statekit.cli.options import (
    Arguments,
    DryRun,
    Folder,
    Format,
    Providers,
    Resume,
    States,
    Texts,
    Yes,
    argument,
    assignments,
    flag,
)
from statekit.cli.report import write
from statekit.errors import note, plural
from statekit.results import Result
from statekit.views import code
from statekit.views.style import printable

Patterns = Annotated[list[str], argument("PATTERN...", "Resources, data sources, module calls.")]


@dataclass(frozen=True)
class Refactoring:
    """What every refactoring takes."""

    playbook: Annotated[
        Path | None,
        flag("--playbook", "Write the moves to this playbook, and no blocks.", metavar="FILE"),
    ] = None
    yes: Yes = False
    dry_run: DryRun = False
    no_verify: Annotated[bool, flag("--no-verify", "Skip the proof, at your own risk.")] = False
    dir: Folder = None
    tf_arg: Arguments = None

    def keywords(self, console: Console, states: States) -> dict[str, Any]:
        return {
            "state": states.named(),
            "playbook": self.playbook,
            "dry_run": self.dry_run,
            "verify": not self.no_verify,
            "dir": self.dir,
            "tf_arg": self.tf_arg or (),
            "format": "patch" if console.format == Format.patch else None,
            **states.keywords(),
        }


def rename(
    console: Console,
    source: Annotated[str, argument("FROM", "A block, var.X, local.X or output.X; or a pattern.")],
    target: Annotated[str, argument("TO", "Its new address.")],
    states: States,
    options: Refactoring,
) -> int:
    """Rename a resource, a module call or a value, in the code and in the state.

    Example: statekit refactor rename aws_instance.web aws_instance.app
    """
    client = console.client(states.jobs, yes=options.yes)
    return _report(
        console, client.refactor_rename(source, target, **options.keywords(console, states))
    )


def for_each(
    console: Console,
    address: Annotated[str, argument("ADDRESS", "A block with `count = length(LIST)`.")],
    states: States,
    options: Refactoring,
    key: Annotated[
        str | None,
        flag("--key", "For a list of objects, the attribute that is the key.", metavar="NAME"),
    ] = None,
) -> int:
    """Turn count into for_each, in the code and in the state.

    Example: statekit refactor for-each aws_iam_user.team
    """
    client = console.client(states.jobs, yes=options.yes)
    return _report(
        console, client.refactor_for_each(address, key=key, **options.keywords(console, states))
    )


def extract(
    console: Console,
    patterns: Patterns,
    module: Annotated[str, flag("--module", "The name of the new module call.", metavar="NAME")],
    states: States,
    options: Refactoring,
    to: Annotated[
        Path | None, flag("--to", "The module's folder. Default: modules/NAME.", metavar="FOLDER")
    ] = None,
) -> int:
    """Move blocks into a new local module.

    Example: statekit refactor extract 'aws_db_*.main' random_password.db --module db
    """
    client, given = console.client(states.jobs, yes=options.yes), options.keywords(console, states)
    return _report(console, client.refactor_extract(patterns, module=module, to=to, **given))


def split(
    console: Console,
    patterns: Patterns,
    into: Annotated[Path, flag("--into", "The folder of the new root.", metavar="FOLDER")],
    states: States,
    options: Refactoring,
    backend_config: Annotated[
        Texts,
        flag(
            "--backend-config",
            "A setting of the new backend, or a file of them.",
            metavar="NAME=VALUE",
        ),
    ] = None,
) -> int:
    """Move blocks into a new root, or a new Terragrunt unit, with a state of its own.

    Example: statekit refactor split module.network 'aws_route53_*.*' --into ../network
    """
    client, given = console.client(states.jobs, yes=options.yes), options.keywords(console, states)
    result = client.refactor_split(
        patterns, into=into, backend_config=backend_config or (), **given
    )
    return _report(console, result)


def upgrade(
    console: Console,
    to: Annotated[str, flag("--to", "1.x or tofu.", metavar="VERSION")],
    states: States,
    options: Refactoring,
    provider: Providers = None,
    module_source: Annotated[
        Texts,
        flag(
            "--module-source", "Replace a module that is not local. May repeat.", metavar="OLD=NEW"
        ),
    ] = None,
    check: Annotated[
        bool, flag("--check", "Only list what is left to do. Exit 2 if anything is.")
    ] = False,
    resume: Resume = False,
) -> int:
    """Bring code and state from Terraform 0.11, or any later release, to today's.

    Example: statekit refactor upgrade --to 1.x --state live --recursive
    """
    result = console.client(states.jobs, yes=options.yes).refactor_upgrade(
        to=to,
        provider=assignments(provider, "--provider"),
        module_source=module_source or (),
        check=check,
        resume=resume,
        **options.keywords(console, states),
    )
    if result.details.get("files"):
        return _report(console, result)
    left = sum(found.code == "to-rewrite" for found in result.diagnostics)
    if console.format != Format.patch:
        console.report(
            result,
            [
                f"statekit would rewrite {plural(left, 'place')}."
                if left
                else "There is nothing to upgrade."
            ],
        )
    return result.exit_code or (2 if left else 0)


def _show(console: Console, result: Result, stream: TextIO) -> None:
    pen = console.text.pen(stream)
    write([*(code.coloured(line, pen) for line in code.diff_lines(result)), ""], stream)
    moving = [state for state in result.states if state.changes]
    console.text.show_states(Result(moving, diagnostics=result.diagnostics), stream)
    console.text.close(code.verdict(result), stream)


def confirm(console: Console, preview: Result, *, is_approved: bool) -> bool:
    if console.format == Format.text or not is_approved:
        _show(console, preview, sys.stdout if console.format == Format.text else sys.stderr)
    console.has_lasting_effect = is_approved or console.ask("To write:", f"{code.totals(preview)}.")
    return console.has_lasting_effect


def _report(console: Console, result: Result) -> int:
    details, is_written = result.details, "undo" in result.details
    summary = f"{'Wrote' if is_written else 'Would write'} {code.totals(result)}."
    if console.format == Format.patch:
        sys.stdout.buffer.write(details["patch"].encode())
        place = [note(f"run `git apply` in {details['patch_folder']}")] * (
            details["patch_folder"] != "."
        )
        console.warn([*result.diagnostics, *place])
        console.text.close(code.verdict(result), sys.stderr)
        return result.exit_code
    if console.format == Format.text:
        if not is_written:
            _show(console, result, sys.stdout)
        console.text.close([summary], sys.stdout)
    else:
        console.report(result, [summary, *code.verdict(result)])
        console.show_code("", "\n".join(code.diff_lines(result)))
    if is_written and console.format != Format.json:
        advice = code.advice(result)
        commands = [advice, *(f"  {each}" for each in details["next"])] if advice else []
        write(map(printable, [*commands, f"To undo: {details['undo'][0]}"]), sys.stdout)
    return result.exit_code
