"""The commands that write playbooks and other files for the user."""

import sys
from pathlib import Path
from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    Arguments,
    DryRun,
    Folder,
    Format,
    States,
    Texts,
    Yes,
    argument,
    assignments,
    flag,
)
from statekit.cli.report import write
from statekit.errors import plural
from statekit.results import Result
from statekit.views.table import table_lines


def _print_playbook(console: Console, text: str, result: Result) -> int:
    if console.format == Format.json:
        return console.report(result)
    sys.stdout.write(text)
    console.warn_of(result, "error", "warning", "info")
    return result.exit_code


def suggest(
    console: Console,
    states: States,
    into: Annotated[
        Texts,
        flag("--into", "A root that takes objects from this one. May repeat.", metavar="FOLDER"),
    ] = None,
    dir: Folder = None,
    tf_arg: Arguments = None,
    plan_json: Annotated[
        Path | None,
        flag("--plan-json", "Read `show -json` of a plan, and run none.", metavar="FILE"),
    ] = None,
    identity: Annotated[
        Texts, flag("--identity", "Pair a type by this attribute alone.", metavar="TYPE=ATTRIBUTE")
    ] = None,
    accept: Annotated[
        Texts, flag("--accept", "Store the new triggers or keepers of this.", metavar="PATTERN")
    ] = None,
) -> int:
    """Write a playbook from a Terraform plan.

    It pairs what the plan would destroy with what it would create, and prints the moves. It exits
    with 4 if a move seems to be missing.

    Example: statekit suggest --into ../network --into ../data > split.yaml
    """
    result = console.client(states.jobs).suggest(
        states.named(),
        into=into or (),
        dir=dir,
        tf_arg=tf_arg or (),
        plan_json=plan_json,
        identity=assignments(identity, "--identity"),
        accept=accept or (),
        format="hcl" if console.format == Format.hcl else None,
        **states.keywords(),
    )
    blocks = "".join(f"{block}\n" for block in result.details.get("blocks", ()))
    return _print_playbook(
        console, blocks if console.format == Format.hcl else result.details["playbook"], result
    )


def playbooks(
    console: Console,
    name: Annotated[str | None, argument("[NAME]", "Print this one, to copy and edit.")] = None,
) -> int:
    """List the ready playbooks, or print one.

    Example: statekit playbooks count-to-for-each > rekey.yaml
    """
    result = console.client().playbooks(name)
    if name is not None:
        return _print_playbook(console, result.details["playbook"], result)
    if console.format == Format.json:
        return console.report(result)
    write(table_lines(result.details["playbooks"], console.text.pen(sys.stdout)), sys.stdout)
    return 0


def tfmigrate(
    console: Console,
    path: Annotated[Path, argument("PATH", "A migration file, or a folder of them.")],
    out: Annotated[
        Path | None,
        flag("--out", "Write the playbooks here, instead of printing.", metavar="FOLDER"),
    ] = None,
) -> int:
    """Turn tfmigrate's migration files into playbooks.

    Example: statekit convert tfmigrate tfmigrate/ --out migrations/
    """
    result = console.client().convert_tfmigrate(path, out=out)
    if out or console.format == Format.json:
        return _report_files(console, result, is_written=out is not None)
    text = "---\n".join(file["content"] for file in result.details["files"])
    return _print_playbook(console, text, result)


def terragrunt(
    console: Console,
    path: Annotated[Path, argument("PATH", "The top of a Terragrunt 0.18 tree.")],
    shared: Annotated[
        Texts, flag("--shared", "Also turn .tfvars files of this name into YAML.", metavar="NAME")
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> int:
    """Write a terragrunt.hcl, or a root.hcl, beside each Terragrunt 0.18 terraform.tfvars.

    Example: statekit convert terragrunt live/ --shared common.tfvars
    """
    result = console.client(yes=yes).convert_terragrunt(path, shared=shared or (), dry_run=dry_run)
    return _report_files(console, result, is_written=not dry_run)


def _report_files(console: Console, result: Result, *, is_written: bool) -> int:
    console.has_lasting_effect = is_written
    files = plural(len(result.details["files"]), "file")
    return console.report(result, [f"{'Wrote' if is_written else 'Would write'} {files}."])
