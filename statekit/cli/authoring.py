"""The commands that write playbooks and other files for the user."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    flag,
)
from statekit.cli.report import write
from statekit.errors import StatekitError, did_you_mean, plural
from statekit.results import Result
from statekit.views.style import Pen
from statekit.views.table import table_lines

if TYPE_CHECKING:
    from statekit.commands.convert.files import Conversion


def _print_playbook(console: Console, text: str, result: Result) -> int:
    if console.format == Format.json:
        return console.report(result, playbook=text)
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
) -> int:
    """Write a playbook from a Terraform plan.

    It pairs what the plan would destroy with what it would create, and prints the moves.

    Example: statekit suggest --into ../network --into ../data > split.yaml
    """
    from statekit.commands.suggest.command import SuggestOptions, suggest
    from statekit.commands.suggest.plan_file import suggest_from_file
    from statekit.playbook.loader import read_assignments
    from statekit.verify.scratch_workspace import TerraformOptions

    identities = read_assignments(identity or (), "--identity")
    if plan_json and into:
        raise StatekitError("--into takes plans of its own", "Leave out --plan-json.")
    if plan_json:
        return _print_playbook(console, *suggest_from_file(plan_json, identities))
    options = SuggestOptions(TerraformOptions(dir, tf_arg or ()), identities, into or ())
    selection = states.selection([str(dir)] if dir and not states.selection().is_given else None)
    return _print_playbook(console, *suggest(console.services(states), selection, options))


def playbooks(
    console: Console,
    name: Annotated[str | None, argument("[NAME]", "Print this one, to copy and edit.")] = None,
) -> int:
    """List the ready playbooks, or print one.

    Example: statekit playbooks count-to-for-each > rekey.yaml
    """
    from statekit.playbook.loader import read_ready, ready_playbooks, to_playbook

    ready = ready_playbooks()
    if name is not None:
        if name not in ready:
            hint = did_you_mean(name, ready) or "`statekit playbooks` lists them."
            raise StatekitError(f"there is no ready playbook {name}", hint)
        return _print_playbook(console, ready[name], Result())
    rows: list[dict[str, object]] = []
    for each in ready:
        document = read_ready(each)
        variables = sorted(to_playbook(document).variables_used() or ())
        rows.append({"name": each, "vars": variables, "description": document.data["name"]})
    if console.format == Format.json:
        return console.report(Result(), playbooks=rows)
    write(table_lines(rows, console.text.pen(sys.stdout)), sys.stdout)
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
    from statekit.commands.convert.tfmigrate import convert

    conversion = convert(path, out)
    if out:
        conversion.write()
    elif console.format != Format.json:
        text = "---\n".join(file.content for file in conversion.files)
        return _print_playbook(console, text, Result(diagnostics=conversion.notes))
    return _report_files(console, conversion, is_written=out is not None)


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
    from statekit.commands.convert.terragrunt import convert

    conversion = convert(path, shared or ())
    if console.format != Format.json or not (yes or dry_run):
        stream = sys.stderr if console.format == Format.json else sys.stdout
        pen, colours = Pen.for_stream(stream), {"+": "green", "-": "red", "@": "dim"}
        write((pen(line.expandtabs(), colours.get(line[:1])) for line in conversion.diff()), stream)
        console.warn(conversion.notes)
    if conversion.files and not dry_run:
        if not (
            yes or console.ask(f"{path}:", f"{plural(len(conversion.files), 'file')} to write.")
        ):
            raise StatekitError("cancelled, and nothing was changed")
        conversion.write()
    return _report_files(console, conversion, is_written=not dry_run)


def _report_files(console: Console, conversion: "Conversion", *, is_written: bool) -> int:
    files = [
        {
            "path": str(file.path),
            "source": str(file.source),
            "content": file.content,
            "written": is_written,
        }
        for file in conversion.files
    ]
    console.has_lasting_effect = is_written
    closing = f"{'Wrote' if is_written else 'Would write'} {plural(len(files), 'file')}."
    return console.report(Result(diagnostics=conversion.notes), [closing], files=files)
