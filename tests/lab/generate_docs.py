"""`make docs`: the command reference, the README's picture and the output that the pages show,
all from the real program. With pages as arguments, it rewrites only their output."""

import io
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from lab.examples import PAGES, SAMPLE, with_real_output
from lab.shell import ROOT, Shell, sealed_environment
from statekit.cli import COMMANDS, build_app
from statekit.cli.help import parameters_by_group

INTRODUCTION = """# Commands

This page has every command with its own flags. `make docs` generates it. Flags that several commands
share are [at the end](#shared-flags). `statekit COMMAND --help` says which of those it takes, and
gives an example. [Output](output.md) explains the exit codes and the JSON.
"""


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def spelling(parameter):
    is_flag = parameter.opts[0].startswith("-")
    value = parameter.metavar or "\\|".join(getattr(parameter.type, "choices", ()))
    return " ".join(filter(None, (", ".join(parameter.opts), value))) if is_flag else value


def reference():
    tasks = typer.main.get_command(build_app()).commands
    everything = dict(commands())
    shared = parameters_by_group(everything["apply"].params)
    del shared["Arguments"], shared["Options"]
    own = {name: own_flags(command, shared) for name, command in everything.items()}
    uses = Counter((flag.opts[0], flag.help) for flags in own.values() for flag in flags)
    repeated = {
        f.opts[0]: f for flags in own.values() for f in flags if uses[f.opts[0], f.help] > 2
    }
    shared["Several commands"] = list(repeated.values())
    lines = [INTRODUCTION]
    for task in COMMANDS:
        lines += [f"## {task}\n", "| Command | Flag | Meaning |", "|---|---|---|"]
        for name, command in everything.items():
            if tasks[name.split()[0]].rich_help_panel == task:
                lines += rows(name, command, own_flags(command, shared))
        lines.append("")
    lines += ["## Shared flags\n", "| For | Flag | Meaning |", "|---|---|---|"]
    for title, members in shared.items():
        lines += (f"| {title * (p is members[0])} | `{spelling(p)}` | {p.help} |" for p in members)
    return "\n".join([*lines, ""])


def own_flags(command, shared):
    known = {(each.opts[0], each.help) for members in shared.values() for each in members}
    flags = (each for each in command.params if each.opts[0].startswith("-"))
    return [each for each in flags if (each.opts[0], each.help) not in known]


def rows(name, command, flags):
    text = " ".join(command.help.replace("\b\n", "").partition("\n\nExample: ")[0].split())
    arguments = (spelling(each) for each in command.params if not each.opts[0].startswith("-"))
    yield f"| `{' '.join([name, *arguments])}` | | {text} |"
    yield from (f"| | `{spelling(each)}` | {each.help} |" for each in flags)


def picture():
    console = Console(record=True, width=86, file=io.StringIO(), force_terminal=True)
    with tempfile.TemporaryDirectory() as scratch:
        shell = Shell(
            Path(scratch), sealed_environment(Path(scratch, "home")) | {"FORCE_COLOR": "1"}
        )
        shell.write("terraform.tfstate", SAMPLE.read_bytes())
        shell.write("rekey.yaml", (ROOT / "examples/rekey.yaml").read_bytes())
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
