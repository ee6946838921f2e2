"""The diff of a file for a person to read. It hides the secrets that lie near an edit."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statekit.commands.refactor.patch import hunk_lines
from statekit.diff.secret_signs import has_secret_name, may_name_a_secret
from statekit.diff.secrets import MASK, Secrets
from statekit.errors import StatekitError
from statekit.hcl.edits import Edit, spliced
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import find_all
from statekit.playbook.loader import SUFFIXES
from statekit.refactor.rewrite import FileChange
from statekit.verify.scrubbing import without_a_secret

_TYPE = re.compile(r'\btype += (object|list|map|set)\([^"]*$')  # It has names, and no values.
_LITERALS = ("template_literal", "numeric_lit")


def masked_diff(change: FileChange, sensitive: set[str], secrets: Secrets) -> str:
    """`sensitive` has the names of the variables that are declared so."""
    if change.copy_of:
        return "" if change.after is None else f"(the content of {os.path.relpath(change.copy_of)})"
    before, after = (
        _masked(change.path, each, sensitive) for each in (change.before, change.after)
    )
    lines = hunk_lines(change, change._replace(before=before, after=after))
    text = "\n".join(line.decode(errors="replace").rstrip("\r\n") for line in lines)
    if change.path.suffix in SUFFIXES:  # A playbook holds only addresses.
        return text
    scrubbed = secrets.scrub(text).split("\n")
    shown = {line: line if _TYPE.search(line) else without_a_secret(line) for line in set(scrubbed)}
    return "\n".join(map(shown.__getitem__, scrubbed))


def _masked(path: Path, data: bytes | None, sensitive: set[str]) -> bytes | None:
    """With as many lines."""
    if not data or path.suffix not in (".tf", ".tofu", ".tfvars", ".hcl"):
        return data
    text = data.decode(errors="replace")
    if not (may_name_a_secret(text) or any(name in text for name in sensitive)):
        return data
    file = SourceFile(path, data)
    with suppress(StatekitError):  # New code that does not parse is refused later.
        nodes = (
            n
            for item in _secret_values(file, sensitive)
            for n in find_all(item.expression, *_LITERALS)
        )
        edits = [Edit.replacing(n, re.sub(r"[^\r\n]+", MASK, file.text(n))) for n in nodes]
        data = spliced(file, edits).encode()
    return data


def _secret_values(file: SourceFile, sensitive: set[str]) -> Iterator[Item]:
    for node in find_all(file.root, "attribute", "object_elem"):
        item = Item(file, node)
        name, block = item.name, node.parent and node.parent.parent
        if name == "default" and block and block.type == "block":
            name = "".join(Item(file, block).labels)
        if name in sensitive or has_secret_name(name):
            yield item
