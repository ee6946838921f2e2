"""Telling a backup that a search came across from the live state that it was copied from."""

import re
from collections.abc import Sequence
from contextlib import suppress

from statekit.backends.base import Backend
from statekit.errors import Diagnostic, StatekitError
from statekit.workers import Workers

# It is in the clear in an encrypted state too, and is still there in a copy that was cut short.
_LINEAGE = re.compile(rb'"lineage"\s*:\s*"([^"]*)"')


def find_copies(
    loose: Sequence[Backend], of_roots: Sequence[Backend], workers: Workers
) -> dict[str, Diagnostic]:
    """A note, by identity, for each loose state that has the lineage of a root's state."""
    in_use = {backend.identity for backend in of_roots}
    loose = [backend for backend in loose if backend.identity not in in_use]
    if not (loose and of_roots):
        return {}
    lineages = workers.map(_lineage, [*loose, *of_roots], "Looking for copies")
    originals = dict(zip(lineages[len(loose) :], of_roots, strict=True))
    return {
        copy.identity: Diagnostic(
            f"left out, because it has the lineage of {originals[lineage].location} "
            "and no configuration uses it",
            "If it is a live state and not a copy, name it too.",
            copy.location,
            "info",
            "copy-left-out",
        )
        for copy, lineage in zip(loose, lineages, strict=False)
        if lineage and lineage in originals
    }


def _lineage(backend: Backend) -> bytes | None:
    with suppress(StatekitError):  # The command reports a state that cannot be read.
        without_utf16 = (backend.read() or b"").replace(b"\0", b"")
        if found := _LINEAGE.search(without_utf16):
            return found[1]
    return None
