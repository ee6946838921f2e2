"""Where a text could have been copied from, told from a state's bytes without decoding them."""

import string
from collections.abc import Collection

from ahocorasick_rs import BytesAhoCorasick

from statekit.address.model import ResourceAddress
from statekit.diff.secrets import SHORTEST_COPY, SHORTEST_INSIDE_TEXT
from statekit.state.model import State
from statekit.state.v4 import unedited

# A text of these alone is no JSON, and spells no other text as JSON or a URL would.
_PLAIN = frozenset(string.ascii_letters + string.digits + " _.,:/@+=-")
# JSON allows these escapes of such characters, though Terraform writes none of them.
_ESCAPES = {"\\/", *(f"\\u{ord(each):04{case}}" for each in _PLAIN for case in "xX")}
_MOST_CHARACTERS = 2_000_000  # With more, it is quicker to decode the state.


def cannot_be_origins(state: State, texts: Collection[str]) -> set[ResourceAddress]:
    """Resources with no value that `Secrets.found_in` could find in any of the texts."""
    if sum(map(len, texts)) > _MOST_CHARACTERS or not all(map(_PLAIN.issuperset, texts)):
        return set()
    starts = {start for text in texts for start in _starts_of_copies(text)}
    # A whole number is stored without quotes.
    stored = {start if start.lstrip("-").isdigit() else f'"{start}' for start in starts}
    search = BytesAhoCorasick([each.encode() for each in stored | _ESCAPES])
    return {
        address
        for address, entry, _ in unedited(state)
        if not search.find_matches_as_indexes(entry)
    }


def _starts_of_copies(text: str) -> list[str]:
    if len(text) < SHORTEST_INSIDE_TEXT:
        return [text] if len(text) >= SHORTEST_COPY else []
    places = range(len(text) - SHORTEST_INSIDE_TEXT + 1)
    return [text[place : place + SHORTEST_INSIDE_TEXT] for place in places]
