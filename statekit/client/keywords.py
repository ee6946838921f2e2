"""The keywords that several of a client's methods share. Each has the name of its flag."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from statekit.address.pattern import parse_pattern
from statekit.diff.secrets import Values
from statekit.errors import StatekitError
from statekit.locate.targets import Selection
from statekit.playbook.model import Allowance
from statekit.verify.options import Level, VerifyOptions
from statekit.verify.scratch_workspace import TerraformOptions
from statekit.write.context import Allow, WriteOptions

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]
Texts = str | Sequence[str]  # One, or several.
Given = Mapping[str, Any]


class Selecting(TypedDict, total=False):
    recursive: bool
    include: Texts
    exclude: Texts
    fleet: Location | None
    wave: Texts
    shard: str | None


class Showing(TypedDict, total=False):
    show_values: bool
    show_secrets: bool


class Running(TypedDict, total=False):
    """How to run Terraform."""

    dir: Location | None
    tf_arg: Texts
    schemas: Location | None


class Verifying(Running, total=False):
    verify: bool | str | None  # --verify, --no-verify, or a value of STATEKIT_VERIFY.
    verify_allow: Texts
    verify_out: Location | None


class Writing(Verifying, total=False):
    dry_run: bool
    lock_timeout: float
    allow_unlocked: bool
    allow_plaintext: bool
    during_freeze: bool


class WritingMany(Selecting, Writing, total=False):
    keep_going: bool


class Permitting(TypedDict, total=False):
    """What a command that replaces a state whole may be allowed."""

    force: bool
    forget: bool
    other_lineage: bool


class Viewing(Selecting, Showing, total=False):
    pass


class Examining(Selecting, Running, total=False):
    lock_timeout: float
    during_freeze: bool


class Planning(Selecting, Verifying, Showing, total=False):
    reader: Locations
    allow_plaintext: bool
    keep_going: bool


class Editing(WritingMany, Planning, total=False):
    tag: Texts


class Pushing(Writing, Permitting, Showing, total=False):
    tag: Texts


class RollingBack(WritingMany, Permitting, Showing, total=False):
    pass


class Refactoring(Selecting, total=False):
    playbook: Location | None
    dir: Location | None
    tf_arg: Texts
    verify: bool | None  # False is --no-verify.
    dry_run: bool
    format: str | None  # With "patch", nothing is written, and `details["patch"]` has the patch.


class Copying(WritingMany, Permitting, total=False):
    pass


def texts(given: Locations | None) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given or ()
    return [os.fspath(each) for each in several]


def path(given: Location | None) -> Path | None:
    return None if given is None else Path(given)


def selection(state: Locations, given: Given) -> Selection:
    return Selection(
        texts(state),
        given.get("recursive", False),
        texts(given.get("include")),
        texts(given.get("exclude")),
        path(given.get("fleet")),
        texts(given.get("wave")),
        given.get("shard"),
    )


def values(given: Given) -> Values:
    if given.get("show_secrets"):
        return Values.PLAIN
    return Values.MASKED if given.get("show_values") else Values.HIDDEN


def terraform_options(given: Given) -> TerraformOptions:
    folder, schemas = path(given.get("dir")), path(given.get("schemas"))
    return TerraformOptions(folder, texts(given.get("tf_arg")), schemas, given.get("resume", False))


def lock_options(given: Given) -> WriteOptions:
    """For a command that takes a lock or files a record, and writes no new content."""
    return WriteOptions(
        dry_run=given.get("dry_run", False),
        lock_timeout=given.get("lock_timeout") or 0,
        allow_unlocked=given.get("allow_unlocked", False),
        allow_plaintext=given.get("allow_plaintext", False),
        during_freeze=given.get("during_freeze", False),
    )


def write_options(
    given: Given, *, is_repair: bool, allow: Allow, force_gives: Allow
) -> WriteOptions:
    """`allow` is what the command permits beside the keywords."""
    verification = _verify_options(given, is_repair=is_repair)
    for name in Permitting.__annotations__:
        if given.get(name):
            allow |= Allow[name.upper()]
    if Allow.FORCE in allow:
        allow |= force_gives
    if verification.level is Level.NONE:
        allow |= Allow.NO_VERIFY
    return msgspec.structs.replace(
        lock_options(given),
        keep_going=given.get("keep_going", False),
        allow=allow,
        force_gives=force_gives,
        verification=verification,
        values=values(given),
    )


def as_text(value: Any) -> Any:
    """As a playbook's own values are, so that history sees one playbook however it was given."""

    def convert(plain: Any) -> Any:
        if isinstance(plain, dict):
            return {str(name): convert(inner) for name, inner in plain.items()}
        if isinstance(plain, list | tuple):
            return [convert(inner) for inner in plain]
        if plain is None:
            return None
        return str(plain).lower() if isinstance(plain, bool) else str(plain)

    def plain(other: object) -> object:
        return dict(other) if isinstance(other, Mapping) else str(other)

    return convert(msgspec.to_builtins(value, enc_hook=plain))


def _verify_options(given: Given, *, is_repair: bool) -> VerifyOptions:
    verify, readers = given.get("verify"), texts(given.get("reader"))
    asks_for_a_plan = bool(readers or given.get("verify_out"))
    if verify is None:
        level = Level.ALL if asks_for_a_plan else Level.unless_asked(is_repair=is_repair)
    elif isinstance(verify, str):
        level = Level.named(verify, "`verify`")
    else:
        level = Level.ALL if verify else Level.NONE
    if asks_for_a_plan and not level.wants_a_plan:
        raise StatekitError(
            "--no-verify does not go with a flag that asks for a real plan", "Leave one out."
        )
    patterns = [parse_pattern(text, bare_keys=True) for text in texts(given.get("verify_allow"))]
    allowances = [Allowance(each, action) for each in patterns for action in ("update", "create")]
    file = path(given.get("verify_out"))
    return VerifyOptions(terraform_options(given), level, file, readers, allowances)
