"""The groups of flags that several commands share.

Each needs a docstring, or Python would build one from its fields at every start.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from statekit.errors import StatekitError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_OWN = ("state", "jobs", "yes", "detailed_exitcode", "no_verify", "verify_scope")
_SPAN = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|[smhdw])"


def parse_duration(text: str) -> float:
    if re.fullmatch("[0-9]{1,9}", text):
        return float(text)
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise typer.BadParameter("write a duration such as 30s, 5m, 12h or 30d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, text))


def parse_time(text: str) -> datetime:
    """A date or a time, in UTC unless it says otherwise, or a duration before now."""
    try:
        if re.fullmatch(f"(?:{_SPAN})+", text):
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter("write a date such as 2026-03-01, or an age such as 7d") from None


def assignments(given: list[str] | None, name: str) -> dict[str, str]:
    pairs = [assignment.partition("=") for assignment in given or ()]
    if not all(key and equals for key, equals, _ in pairs):
        raise StatekitError(f"{name} takes NAME=VALUE", "Put an = between the two.")
    return {key: value for key, _, value in pairs}


def flag(name: str, text: str, *aliases: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(name, *aliases, help=text, metavar=metavar, show_default=False, **more)


def argument(metavar: str, text: str) -> Any:
    return Argument(metavar=metavar, help=text, show_default=False)


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    csv = "csv"
    hcl = "hcl"
    patch = "patch"
    mermaid = "mermaid"
    dot = "dot"


class VerifyScope(StrEnum):
    all = "all"
    touched = "touched"


Texts = list[str] | None
StateArguments = Annotated[Texts, argument("[STATE]...", "Files, folders or URLs. Default: .")]
Yes = Annotated[bool, flag("--yes", "Go ahead without asking.", "-y", "--auto-approve")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would happen, and stop.")]
Detailed = Annotated[bool, flag("--detailed-exitcode", "Exit 2 if there are changes.")]
Resume = Annotated[bool, flag("--resume", "Plan no root again that is unchanged since it passed.")]
Providers = Annotated[
    Texts, flag("--provider", "A legacy provider's source. May repeat.", metavar="NAME=SOURCE")
]
Tags = Annotated[Texts, flag("--tag", "A label to find this run by. May repeat.", metavar="TAG")]
AllowUnlocked = Annotated[
    bool, flag("--allow-unlocked", "Write without a lock, or without one that a URL lacks.")
]
AllowPlaintext = Annotated[
    bool, flag("--allow-plaintext", "Let what is encrypted go into a plain state or store.")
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


class Flags:
    """A group of flags that the client takes as keywords of the same names."""

    def keywords(self) -> dict[str, Any]:
        """Without those that are not set, and those that only the command line has."""
        given = vars(self).items()
        return {name: value for name, value in given if value is not None and name not in _OWN}


def keywords(*groups: Flags) -> dict[str, Any]:
    return {name: value for group in groups for name, value in group.keywords().items()}


@dataclass(frozen=True)
class Common:
    """What every command takes."""

    format: Annotated[
        Format,
        flag(
            "--format",
            "text, json or markdown. `plan` has hcl, `refactor` patch, `graph` mermaid and dot.",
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
class States(Flags):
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

    def named(self, arguments: Texts = None) -> list[str]:
        return [*(arguments or ()), *(self.state or ())]


@dataclass(frozen=True)
class Locking(Flags):
    """How to go about a write."""

    yes: Yes = False
    lock_timeout: LockTimeout = None
    allow_unlocked: AllowUnlocked = False
    allow_plaintext: AllowPlaintext = False
    during_freeze: DuringFreeze = False
    dry_run: DryRun = False


@dataclass(frozen=True)
class Writing(Locking):
    """How to go about a write of one state or many."""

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

        return read_variables(self.var_file or ()) | assignments(self.var, "--var")


Folder = Annotated[
    Path | None,
    flag("--dir", "The configuration. Default: the folder that named the state.", metavar="FOLDER"),
]
Arguments = Annotated[
    Texts, flag("--tf-arg", "-var-file=x.tfvars, or another argument of the plan.", metavar="ARG")
]


@dataclass(frozen=True)
class Terraform(Flags):
    """How to run Terraform."""

    dir: Folder = None
    tf_arg: Arguments = None
    schemas: Annotated[
        Path | None, flag("--schemas", "The output of `providers schema -json`.", metavar="FILE")
    ] = None


@dataclass(frozen=True)
class Verifying(Terraform):
    """The proof that the new state fits the code."""

    no_verify: Annotated[bool, flag("--no-verify", "Skip the proof, at your own risk.")] = False
    verify: Annotated[bool, flag("--verify", "Require a wholly clean real plan.")] = False
    verify_scope: Annotated[
        VerifyScope | None,
        flag("--verify-scope", "With `touched`, only where this run made a change."),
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

    def keywords(self) -> dict[str, Any]:
        is_asked = self.verify or self.verify_scope
        if is_asked and self.no_verify:
            raise StatekitError(
                "--no-verify does not go with a flag that asks for a real plan", "Leave one out."
            )
        level = (self.verify_scope or VerifyScope.all).value if is_asked else None
        return super().keywords() | {"verify": False if self.no_verify else level}


@dataclass(frozen=True)
class VerifyingReaders(Verifying):
    """That proof, also on the roots that read the state."""

    reader: Annotated[
        Texts, flag("--reader", "Also verify this root, which reads the state.", metavar="FOLDER")
    ] = None


@dataclass(frozen=True)
class Searching(Flags):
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


ShowSecrets = Annotated[bool, flag("--show-secrets", "Show values, secrets too.")]


@dataclass(frozen=True)
class Showing(Flags):
    """How much of each value to show."""

    show_values: Annotated[bool, flag("--show-values", "Show values, with secrets masked.")] = False
    show_secrets: ShowSecrets = False


@dataclass(frozen=True)
class Permissions(Flags):
    """What a command that replaces a state whole may be allowed. --force differs by command."""

    forget: Annotated[bool, flag("--forget", "Even if that forgets live objects.")] = False
    other_lineage: Annotated[bool, flag("--other-lineage", "Even over a different state.")] = False
