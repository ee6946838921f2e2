"""Help in groups: commands by the task that they serve, and flags by what they concern."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from statekit.cli.habits import refuse_extra_arguments

_OWN = "Options"
FLAG_GROUPS = {
    "Choosing states": (
        *("--state", "--recursive", "--include", "--exclude"),
        *("--fleet", "--wave", "--shard", "--jobs"),
    ),
    "Writing and locking": (
        *("--yes", "--dry-run", "--lock-timeout"),
        *("--allow-unlocked", "--allow-plaintext", "--during-freeze", "--keep-going"),
    ),
    "Running Terraform": (
        *(
            "--no-verify",
            "--verify",
            "--verify-scope",
            "--verify-allow",
            "--verify-out",
            "--reader",
        ),
        *("--dir", "--tf-arg", "--schemas", "--resume"),
    ),
    "Output": (
        *("--show-values", "--show-secrets", "--detailed-exitcode"),
        *("--verbose", "--format", "--json"),
    ),
    "General": ("--store", "--binary", "--help"),
}


def parameters_by_group(parameters: Iterable[Any]) -> dict[str, list[Any]]:
    left = {"--help" if p.name == "help" else p.opts[0]: p for p in parameters}
    shared = {
        title: [left.pop(flag) for flag in flags if flag in left]
        for title, flags in FLAG_GROUPS.items()
    }
    groups = {
        "Arguments": [found for name, found in left.items() if not name.startswith("-")],
        _OWN: [found for name, found in left.items() if name.startswith("-")],
    }
    return {title: members for title, members in (groups | shared).items() if members}


class GroupedFlags(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, members in parameters_by_group(self.get_params(ctx)).items():
            with formatter.section(title):
                formatter.write_dl([member.get_help_record(ctx) for member in members], col_max=22)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:  # Which is shell completion.
            refuse_extra_arguments(ctx.command_path, self, extra)
        return extra


class GroupedCommands(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        tasks: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n")[0]
            tasks[getattr(command, "rich_help_panel", "")].append((name.ljust(width), summary))
        tasks[_OWN] = [row for p in self.get_params(ctx) if (row := p.get_help_record(ctx))]
        for title, rows in tasks.items():
            with formatter.section(title):
                formatter.write_dl(rows)
