"""`make docs`: the command reference, the README's picture and the output that the pages show,
all from the real program. With pages as arguments, it rewrites only their output."""

import dataclasses
import io
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from lab.examples import PAGES, with_real_output
from lab.shell import ROOT, Shell, sealed_environment
from lab.states import BEFORE, REKEY_PLAYBOOK
from statekit.cli import COMMANDS, build_app
from statekit.cli.help import parameters_by_group
from statekit.cli.options import Common

INTRODUCTION = """# Commands

This page has every command, in the groups of `statekit --help`. `make docs` generates it.

Flags that several commands share are explained once, [at the end](#shared-flags). Every command
takes `--verbose`, `--format`, `--json`, `--store` and `--binary`. [Output](output.md) explains the
exit codes and the JSON.
"""


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def table(parameters):
    def row(parameter):
        is_flag = parameter.opts[0].startswith("-")
        choices = getattr(parameter.type, "choices", ())
        value = parameter.metavar or "\\|".join(choices)
        name = " ".join(filter(None, (", ".join(parameter.opts), value))) if is_flag else value
        return f"| `{name}` | {parameter.help} |"

    return ["| Flag or argument | Meaning |", "|---|---|", *map(row, parameters), ""]


def reference():
    tasks = typer.main.get_command(build_app()).commands
    everything = dict(commands())
    shared = parameters_by_group(everything["apply"].params)
    del shared["Arguments"], shared["Options"]
    meanings = {member.opts[0]: member.help for members in shared.values() for member in members}
    common = {f"--{field.name}" for field in dataclasses.fields(Common)}
    lines = [INTRODUCTION]
    for task in COMMANDS:
        lines.append(f"## {task}\n")
        for name, command in everything.items():
            if tasks[name.split()[0]].rich_help_panel == task:
                lines += section(name, command, meanings, common)
    lines.append("## Shared flags\n")
    for title, members in shared.items():
        lines += [f"### {title}\n", *table(members)]
    return "\n".join(lines)


def section(name, command, meanings, common):
    text, _, example = command.help.replace("\b\n", "").partition("\n\nExample: ")
    yield from (f"### {name}\n", fill(" ".join(text.split())), f"```sh\n{example}\n```\n")
    own = [each for each in command.params if meanings.get(each.opts[0]) != each.help]
    yield from table(own) if own else ()
    flags = [f"`{p.opts[0]}`" for p in command.params if p not in own and p.opts[0] not in common]
    if flags:
        yield fill(f"Shared flags: {', '.join(flags)}.")


def fill(text):
    return textwrap.fill(text, 100, break_on_hyphens=False) + "\n"


def picture():
    console = Console(record=True, width=86, file=io.StringIO(), force_terminal=True)
    with tempfile.TemporaryDirectory() as scratch:
        shell = Shell(
            Path(scratch), sealed_environment(Path(scratch, "home")) | {"FORCE_COLOR": "1"}
        )
        shell.write("terraform.tfstate", BEFORE)
        shell.write("rekey.yaml", REKEY_PLAYBOOK.read_bytes())
        console.print("$ statekit apply rekey.yaml --yes", style="bold", highlight=False)
        console.print(Text.from_ansi(shell("apply", "rekey.yaml", "--yes").stdout.rstrip()))
    # Without its web fonts, the picture fetches nothing.
    svg = re.sub(
        r"@font-face \{.*?\}\s*",
        "",
        console.export_svg(title="statekit", unique_id="t"),
        flags=re.DOTALL,
    )
    return re.sub(r"<!--.*?-->", "", svg)


if __name__ == "__main__":
    if not sys.argv[1:]:
        (ROOT / "docs/commands.md").write_text(reference())
        (ROOT / "docs/apply.svg").write_text(picture())
    for page in map(Path, sys.argv[1:] or PAGES):
        page.write_text(with_real_output(page.read_text()))
