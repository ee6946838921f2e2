"""The groups of flags that several commands share.

Each needs a docstring, or Python would build one from its fields at every start.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.commands.search import Search
    from statekit.diff.secrets import Values
    from statekit.locate.targets import Selection
    from statekit.verify.options import VerifyOptions
    from statekit.verify.scratch_workspace import TerraformOptions

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|[smhdw])"


def parse_duration(text: str) -> float:
    if re.fullmatch("[0-9]{1,9}", text):
        return float(text)
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise typer.BadParameter("write a duration such as 30s, 5m, 12h or 30d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, text))


def parse_time(text: str) -> str:
    """A date or a time, in UTC unless it says otherwise, or a duration before now."""
    from statekit.backends.lock import timestamp

    try:
        if re.fullmatch(f"(?:{_SPAN})+", text):
            return timestamp(datetime.now(UTC) - timedelta(seconds=parse_duration(text)))
        time = datetime.fromisoformat(text)
        return timestamp(time.replace(tzinfo=time.tzinfo or UTC))
    except (ValueError, OverflowError):
        raise typer.BadParameter("write a date such as 2026-03-01, or an age such as 7d") from None


def flag(name: str, text: str, *aliases: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(name, *aliases, help=text, metavar=metavar, show_default=False, **more)


def argument(metavar: str, text: str) -> Any:
    return Argument(metavar=metavar, help=text, show_default=False)


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    hcl = "hcl"
    mermaid = "mermaid"
    dot = "dot"


class Scope(StrEnum):
    all = "all"
    touched = "touched"


Texts = list[str] | None
StateArguments = Annotated[Texts, argument("[STATE]...", "Files, folders or URLs. Default: .")]
Yes = Annotated[bool, flag("--yes", "Go ahead without asking.", "-y", "--auto-approve")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would happen, and stop.")]
Detailed = Annotated[bool, flag("--detailed-exitcode", "Exit 2 if there are changes.")]
Tags = Annotated[Texts, flag("--tag", "A label to find this run by. May repeat.", metavar="TAG")]
AllowUnlocked = Annotated[
    bool, flag("--allow-unlocked", "Write without a lock, or without one that a URL lacks.")
]
AllowPlaintext = Annotated[
    bool, flag("--allow-plaintext", "Let objects of an encrypted state go into a plain one.")
]
DuringFreeze = Annotated[bool, flag("--during-freeze", "Work through a freeze.")]
Limit = Annotated[int | None, flag("--limit", "Only the newest N.", metavar="N", min=1)]
Recursive = Annotated[bool, flag("--recursive", "Take every state beneath a folder.")]
Include = Annotated[Texts, flag("--include", "Keep only matching states.", metavar="GLOB")]
Exclude = Annotated[Texts, flag("--exclude", "Leave out matching states.", metavar="GLOB")]
Jobs = Annotated[int, flag("--jobs", "States at a time. Default: 8.", metavar="N", min=1, max=256)]
LockTimeout = Annotated[
    float | None,
    flag("--lock-timeout", "Wait this long for a lock.", metavar="30s", parser=parse_duration),
]


@dataclass(frozen=True)
class Common:
    """What every command takes."""

    format: Annotated[
        Format,
        flag(
            "--format",
            "text, json or markdown. `plan` has hcl, and `graph` mermaid and dot.",
            metavar="FORM",
        ),
    ] = Format.text
    json: Annotated[bool, flag("--json", "Short for --format json.")] = False
    verbose: Annotated[
        bool, flag("--verbose", "Shorten nothing: every address, column and value in full.")
    ] = False
    store: Annotated[
        str | None,
        flag("--store", "The store: a folder or a prefix. Or STATEKIT_STORE.", metavar="PLACE"),
    ] = None
    binary: Annotated[
        str | None,
        flag("--binary", "terraform, tofu or terragrunt. Or STATEKIT_BINARY.", metavar="PROGRAM"),
    ] = None


@dataclass(frozen=True)
class States:
    """Which states to work on."""

    state: Annotated[
        Texts, flag("--state", "A file, folder or URL. May repeat.", "-s", metavar="STATE")
    ] = None
    recursive: Recursive = False
    include: Include = None
    exclude: Exclude = None
    fleet: Annotated[Path | None, flag("--fleet", "A file of waves of states.", metavar="FILE")] = (
        None
    )
    wave: Annotated[Texts, flag("--wave", "Only this wave of the fleet.", metavar="NAME")] = None
    shard: Annotated[str | None, flag("--shard", "Only part I of N.", metavar="I/N")] = None
    jobs: Jobs = 8

    def selection(self, arguments: Texts = None) -> "Selection":
        from statekit.locate.targets import Selection

        return Selection(
            [*(arguments or ()), *(self.state or ())],
            self.recursive,
            self.include or (),
            self.exclude or (),
            self.fleet,
            self.wave or (),
            self.shard,
        )


@dataclass(frozen=True)
class Writing:
    """How to go about a write."""

    yes: Yes = False
    lock_timeout: LockTimeout = None
    allow_unlocked: AllowUnlocked = False
    during_freeze: DuringFreeze = False
    keep_going: Annotated[bool, flag("--keep-going", "Go on when another state fails.")] = False


@dataclass(frozen=True)
class Variables:
    """A playbook's variables."""

    var: Annotated[Texts, flag("--var", "Set a variable. May repeat.", metavar="NAME=VALUE")] = None
    var_file: Annotated[
        list[Path] | None, flag("--var-file", "Read variables from YAML.", metavar="FILE")
    ] = None

    def read(self) -> dict[str, Any]:
        from statekit.playbook.loader import read_variables

        return read_variables(self.var or (), self.var_file or ())


Folder = Annotated[
    Path | None,
    flag("--dir", "The configuration. Default: the folder that named the state.", metavar="FOLDER"),
]
Arguments = Annotated[
    Texts, flag("--tf-arg", "-var-file=x.tfvars, or another argument of the plan.", metavar="ARG")
]


@dataclass(frozen=True)
class Terraform:
    """How to run Terraform."""

    dir: Folder = None
    tf_arg: Arguments = None
    schemas: Annotated[
        Path | None, flag("--schemas", "The output of `providers schema -json`.", metavar="FILE")
    ] = None

    def terraform_options(self) -> "TerraformOptions":
        from statekit.verify.scratch_workspace import TerraformOptions

        return TerraformOptions(self.dir, self.tf_arg or (), self.schemas)


@dataclass(frozen=True)
class Verifying(Terraform):
    """The proof that the new state fits the code."""

    no_verify: Annotated[bool, flag("--no-verify", "Skip the proof, at your own risk.")] = False
    verify: Annotated[bool, flag("--verify", "Require a wholly clean real plan.")] = False
    verify_scope: Annotated[
        Scope | None, flag("--verify-scope", "With `touched`, only where this run made a change.")
    ] = None
    verify_allow: Annotated[
        Texts,
        flag(
            "--verify-allow", "Let the plan update or create this. May repeat.", metavar="PATTERN"
        ),
    ] = None
    verify_out: Annotated[
        Path | None, flag("--verify-out", "Require that plan, and save its text.", metavar="FILE")
    ] = None

    def _readers(self) -> list[str]:
        return []

    def verify_options(self, *, is_repair: bool = False) -> "VerifyOptions":
        from statekit.address.pattern import parse_pattern
        from statekit.playbook.model import Allowance
        from statekit.verify.options import Level, VerifyOptions

        is_asked = bool(self.verify or self.verify_scope or self.verify_out or self._readers())
        if is_asked and self.no_verify:
            raise StatekitError(
                "--no-verify does not go with a flag that asks for a real plan", "Leave one out."
            )
        if is_asked or self.no_verify:
            level = Level(self.verify_scope or "all") if is_asked else Level.NONE
        else:
            level = Level.unless_asked(is_repair=is_repair)
        patterns = [parse_pattern(text, bare_keys=True) for text in self.verify_allow or ()]
        allowances = [Allowance(p, action) for p in patterns for action in ("update", "create")]
        return VerifyOptions(
            self.terraform_options(), level, self.verify_out, self._readers(), allowances
        )


@dataclass(frozen=True)
class VerifyingReaders(Verifying):
    """That proof, also on the roots that read the state."""

    reader: Annotated[
        Texts, flag("--reader", "Also verify this root, which reads the state.", metavar="FOLDER")
    ] = None

    def _readers(self) -> list[str]:
        return self.reader or []


@dataclass(frozen=True)
class Searching:
    """Which objects to find."""

    id: Annotated[Texts, flag("--id", "Only objects with this ID. May repeat.", metavar="ID")] = (
        None
    )
    where: Annotated[
        str | None,
        flag("--where", "Only where this holds: attributes.name == 'x'.", metavar="CONDITION"),
    ] = None
    provider: Annotated[
        str | None, flag("--provider", "Only this provider's, such as aws.", metavar="SOURCE")
    ] = None

    def search(self) -> "Search":
        from statekit.commands.search import Search

        return Search.of(self.id or (), self.where, self.provider)


ShowSecrets = Annotated[bool, flag("--show-secrets", "Show values, secrets too.")]


@dataclass(frozen=True)
class Showing:
    """How much of each value to show."""

    show_values: Annotated[bool, flag("--show-values", "Show values, with secrets masked.")] = False
    show_secrets: ShowSecrets = False

    def values(self) -> "Values":
        from statekit.diff.secrets import Values

        return (
            Values.PLAIN
            if self.show_secrets
            else Values.MASKED
            if self.show_values
            else Values.HIDDEN
        )
