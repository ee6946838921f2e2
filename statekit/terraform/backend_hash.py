"""The hash by which Terraform tells that a backend block has not changed since `init`.

It is a CRC-32 of the block's values in the order of the backend's schema. The pointer lists every
setting of that schema, and shows the type of each one that the block sets.
"""

import json
import zlib
from typing import Any

from statekit.config.backend import BackendBlock
from statekit.hcl.values import COMPUTED
from statekit.terraform.workdir import Pointer

_MAPS = ("tags", "assume_role_tags", "state_tags", "lock_tags", "headers")  # The rest are objects.


def is_unchanged(block: BackendBlock, pointer: Pointer) -> bool:
    text = f"<{_encode(block.type, '')};{_encode(block.settings, pointer.settings)};>"
    return zlib.crc32(text.encode(errors="replace")) == pointer.block_hash


def spelt(value: object) -> str:
    """As Terraform turns it into a string."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _encode(value: Any, stored: Any, name: str = "") -> str:
    value = stored if value is COMPUTED else value
    if value is None:
        return "~"
    if isinstance(value, dict):
        stored = stored if isinstance(stored, dict) else {}
        if name in _MAPS:
            pairs = (f"{_encode(k, '')}:{_encode(value[k], stored.get(k))};" for k in sorted(value))
            return f"{{{''.join(pairs)}}}"
        return f"<{''.join(f'{_encode(value.get(k), stored[k], k)};' for k in sorted(stored))}>"
    if isinstance(value, list):
        items = sorted(set(map(spelt, stored or () if COMPUTED in value else value)))
        return f"[{''.join(_encode(item, '') + ';' for item in items)}]"
    if isinstance(stored, bool):
        return "T" if spelt(value) in ("true", "1") else "F"
    return spelt(value) if isinstance(stored, int) else json.dumps(spelt(value), ensure_ascii=False)
