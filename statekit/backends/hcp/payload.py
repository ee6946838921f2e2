"""What the service wants to be told beside a state's bytes."""

import base64
import hashlib
from contextlib import suppress
from typing import Any

import msgspec

_UNREADABLE = msgspec.DecodeError, UnicodeError, RecursionError


class Head(msgspec.Struct):
    serial: int = 0
    lineage: str | None = None


class _Output(msgspec.Struct, kw_only=True):
    sensitive: bool = False
    value: msgspec.Raw
    type: msgspec.Raw


class _Outputs(msgspec.Struct):
    outputs: dict[str, _Output]


def head_of(data: bytes) -> Head:
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(data, type=Head)
    return Head()


def attributes_of(data: bytes, replaced_lineage: str | None) -> dict[str, Any]:
    """Those of a new state version."""
    head = head_of(data)
    attributes = {
        "serial": head.serial,
        "lineage": head.lineage,
        "force": replaced_lineage not in (None, head.lineage),  # The command has allowed it.
        "md5": hashlib.md5(data, usedforsecurity=False).hexdigest(),
        "state": base64.b64encode(data).decode(),
    }
    # Without these, `terraform output` needs the right to read the whole state. A state that is
    # encrypted or in format 3 shows none.
    with suppress(*_UNREADABLE):
        outputs = msgspec.json.encode(msgspec.json.decode(data, type=_Outputs).outputs)
        attributes["json-state-outputs"] = base64.b64encode(outputs).decode()
    return attributes
