"""Bytes to a State and back, naming whatever is not a state."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from statekit.errors import StatekitError
from statekit.state import v3, v4, v4_writer
from statekit.state.faults import Faults
from statekit.state.model import State
from statekit.state.outline import Outline, outline
from statekit.state.text import (
    Fields,
    Layout,
    compact,
    decode_fields,
    encode,
    normalised,
    to_raw,
    with_field,
)

TORN_MARK = b"!"
RESTORE = "Restore it with `statekit rollback @SERIAL`; `statekit log` shows the serials."
_PULL = "Name the Terraform folder or the state's own location instead."
_VERSION = r"^(v?[0-9][0-9A-Za-z.~+-]*)?$"
# How HTTP's chunked encoding begins a body: its size in hex, perhaps signed, then a line end.
_CHUNK_HEAD = re.compile(rb"[0-9a-fA-F]{1,16}(;chunk-signature=[0-9a-f*]+)?\r?\n\s*\{")
_HALF_A_CHARACTER = re.compile(
    rb"\\ud[89ab]..(?!\\ud[c-f]|.{0,3}$)|(?<!\\ud[89ab]..)\\ud[c-f]..", re.IGNORECASE
)


class _Header(Struct):
    serial: int | None = None
    lineage: str | None = None
    terraform_version: Annotated[str, Meta(pattern=_VERSION)] | None = None


_HEADER = msgspec.json.Decoder(_Header)


def load(data: bytes, earlier: State | None = None) -> State:
    """`earlier` is what this was written from: an entry with the same bytes is not read twice."""
    state, faults = load_leniently(data, earlier)
    if faults:
        raise StatekitError.of(faults)
    return state


def load_leniently(data: bytes, earlier: State | None = None) -> tuple[State, Faults]:
    """What can be read of a state, and what is wrong with the rest. Never write the result."""
    if data.startswith(b"PK\x03\x04"):
        raise StatekitError("not a state: this is a zip file, such as a saved plan", _PULL)
    if earlier is None:
        data = normalised(data)
    known = v4.unedited(earlier) if earlier else None
    fields, entries = _top_level(data, None if known is None else [entry for _, entry, _ in known])
    version = _format_of(fields)
    if version == 3 and entries:  # There it is an unknown field, and must come back whole.
        fields = decode_fields(data)
    faults = Faults()
    given = {name: fields[name] for name in _Header.__struct_fields__ if name in fields}
    header = faults.decode(_HEADER, encode(given), "$") or _Header()
    if version == 4 and (header.serial or 0) < 0:  # 0.11 alone lets that pass.
        faults.add("$.serial", None, "expected a number that is not negative")
    state = State(
        version,
        header.serial or 0,
        header.lineage or "",
        header.terraform_version or "",
        fields,
        Layout.of(data),
    )
    if version == 3:
        v3.read_modules(state, faults)
    else:
        v4.read_resources(state, faults, entries, known or [])
    if (
        version == 3
        and not state.resources
        and fields.keys() & {"backend", "remote", "state_store"}
    ):
        raise StatekitError(
            "not a state: this is the backend pointer that `terraform init` writes",
            "Name the Terraform folder, and statekit will follow the pointer.",
        )
    return state, faults


def _top_level(data: bytes, known: list[Raw] | None) -> Outline:
    if not data or data.isspace():
        raise StatekitError("not a state: the file is empty", RESTORE)
    if data.startswith(TORN_MARK):
        raise StatekitError("a write to this state was cut short", "Run `statekit recover`.")
    if _CHUNK_HEAD.match(data):
        raise StatekitError(
            "the state is damaged: the server stored the upload's chunk framing along with it, as "
            "S3-compatible stores do that do not know `aws-chunked`",
            "Set `skip_s3_checksum = true` in the backend, and "
            "AWS_REQUEST_CHECKSUM_CALCULATION=when_required, so that it does not happen again. "
            "The state is whole inside: save it with `statekit pull -o FILE`, delete the lines "
            "that give chunk sizes and checksums, and write it back with `statekit push FILE "
            "--forget`. "
            "Or `statekit edit` does both. Or go back to an earlier one with `statekit rollback`.",
        )
    try:
        return outline(data, known)
    except msgspec.ValidationError:
        raise StatekitError("not a state: the JSON is not an object", _PULL) from None
    except msgspec.DecodeError as error:
        raise explain_bad_json(data, str(error)) from None


def explain_bad_json(data: bytes, problem: str) -> StatekitError:
    if _HALF_A_CHARACTER.search(data):
        return StatekitError(
            "the state holds half of a Unicode surrogate pair, which Terraform never writes",
            "Run `terraform apply -refresh-only`, which replaces it. " + RESTORE,
        )
    if conflict := re.search(rb"^<{7} ", data, re.MULTILINE):
        line = data.count(b"\n", 0, conflict.start()) + 1
        return StatekitError(
            f"not a state: git left a merge conflict in it, from line {line:,}",
            "Do not join the sides by hand. Save theirs with `git show :3:./FILE > theirs.json`, "
            "and keep yours with `git checkout --ours FILE`. Then `statekit diff FILE theirs.json` "
            "shows what only theirs has. `statekit restore ADDRESS --from theirs.json` adds that.",
        )
    if "truncated" in problem:
        return StatekitError(f"not a state: the JSON is cut short at byte {len(data):,}", RESTORE)
    if data.startswith(b"tfstate"):
        return _old_format("the binary format of Terraform 0.1")
    offset = re.search(r"\(byte ([0-9]+)\)", problem)
    line = data.count(b"\n", 0, int(offset[1]) if offset else 0) + 1
    return StatekitError(f"not a state: the text is not valid JSON at line {line:,}", RESTORE)


def _old_format(name: str) -> StatekitError:
    return StatekitError(
        f"the state is in {name}; statekit reads formats 3 and 4",
        "Back it up, then run `terraform refresh` with Terraform 0.11 to bring it to format 3.",
    )


def _format_of(fields: Fields) -> int:
    if "encryption_version" in fields:
        raise StatekitError(
            "the state is encrypted by OpenTofu",
            "Set STATEKIT_PASSPHRASE to its passphrase. `statekit backup` works without it.",
        )
    if "version" not in fields:
        if fields.keys() & {"planned_values", "resource_changes"}:
            raise StatekitError("not a state: this is a plan, from `terraform show -json`", _PULL)
        if "format_version" in fields:
            raise StatekitError(
                "not a state: this is `terraform show -json` output, which lacks the serial, "
                "the lineage and private data",
                _PULL,
            )
        raise StatekitError('not a state: the JSON has no "version"', _PULL)
    version = compact(fields["version"])
    if version in (b"3", b"4"):
        return int(version)
    if version in (b"1", b"2"):
        raise _old_format(f"format {version.decode()}")
    if version.isdigit() and len(version) < 9:
        raise StatekitError(
            f"the state is in format {version.decode()}; statekit reads formats 3 and 4",
            "Look for a newer statekit. `statekit backup` works on any format.",
        )
    raise StatekitError(
        'not a state: its "version" is not a format number',
        'A state has `"version": 4` or 3, with no quotes and no decimal point. If this is '
        "another file, name the Terraform folder or the state's own location instead.",
    )


def dump(state: State) -> bytes:
    name, entries = (
        ("modules", v3.write_modules(state))
        if state.format == 3
        else ("resources", v4_writer.write_resources(state))
    )
    fields = state.fields
    if state.serial or "serial" in fields:
        fields = with_field(fields, "serial", state.serial, "lineage")
    if entries:
        return state.layout.write_with(fields, name, entries)
    return state.layout.write({**fields, name: []} if state.stored else fields)


def new_state(like: State, lineage: str) -> State:
    """An empty state that `like`'s writer could have made."""
    head = {"version": like.format, "terraform_version": like.terraform_version, "serial": 0}
    root = {"path": ["root"], "outputs": {}, "resources": {}, "depends_on": []}
    body: dict[str, object] = {"modules": [root]}
    if like.format == 4:
        body = {"outputs": {}, "resources": []}
        body |= {"check_results": None} if "check_results" in like.fields else {}
    return load(like.layout.write(decode_fields(to_raw({**head, "lineage": lineage, **body}))))
