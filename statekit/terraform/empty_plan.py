"""Telling an empty plan by its text, since `show -json` starts every provider again."""

import json
import re
from collections.abc import Set

_NO_CHANGES = re.compile(r"^No changes\. Your infrastructure matches the configuration\.$", re.M)
_REFRESHED = re.compile(r"^(.+?): Refreshing state\.\.\.", re.M)


def as_an_empty_plan(said: bytes, objects: Set[str]) -> bytes | None:
    """A plan's JSON with no values, if the text shows that each of those objects was looked at and
    nothing would change. One that read another state is needed whole."""
    text = said.decode(errors="replace")
    if not _NO_CHANGES.search(text) or "terraform_remote_state" in text:
        return None
    if not objects <= set(_REFRESHED.findall(text)):
        return None
    changes = [{"address": each, "change": {"actions": ["no-op"]}} for each in sorted(objects)]
    return json.dumps({"resource_changes": changes}).encode()
