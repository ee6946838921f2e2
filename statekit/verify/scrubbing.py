"""Keeping secrets out of what the binary says."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from statekit.backends.base import Backend
from statekit.diff.secrets import MASK, Secrets
from statekit.edit.draft import Draft
from statekit.terraform.binary import BinaryError
from statekit.verify.candidates import Candidates
from statekit.verify.importing import requests_of


def scrubbed(text: str, draft: Draft, candidates: Candidates, backend: Backend) -> str:
    """Without the secrets of the state or of those that it reads, or an import ID that is one."""
    hidden = [request.id for request in requests_of(draft).values() if request.is_secret]
    parts = [part for identifier in hidden for part in re.split(r"[,:/|]", identifier)]
    read = (candidate.state for candidate in candidates.published_sources(backend).values())
    text = Secrets(hidden + parts).scrub(Secrets.of(draft.before, draft.state, *read).scrub(text))
    for identifier in hidden:  # Even one too short to be sought as a copy.
        text = text.replace(identifier, MASK)
    return text


@contextmanager
def scrubbing(draft: Draft, candidates: Candidates, backend: Backend) -> Iterator[None]:
    try:
        yield
    except BinaryError as error:
        cleaned = (
            replace(found, hint=scrubbed(found.hint or "", draft, candidates, backend))
            for found in error.diagnostics
        )
        raise BinaryError.of(cleaned) from None
