"""Where a text could have been copied from, told from a state's bytes without decoding them."""

import string
from collections.abc import Collection, Set

from ahocorasick_rs import BytesAhoCorasick

from statekit.address.model import ResourceAddress
from statekit.diff.secrets import SHORTEST_COPY, SHORTEST_INSIDE_TEXT
from statekit.state.model import State
from statekit.state.v4 import unedited

# A text of these alone is no JSON, and spells no other text as JSON or a URL would.
_PLAIN = frozenset(string.ascii_letters + string.digits + " _.,:/@+=-")
# JSON allows these escapes of such characters, though Terraform writes none of them.
_CODES = [f"{ord(character):04x}" for character in _PLAIN]
_ESCAPES = {r"\/", *(rf"\u{digits}" for code in _CODES for digits in (code, code.upper()))}
# To search for one character of the texts costs about as much time as decoding this many bytes.
_BYTES_FOR_A_CHARACTER = 500
_MOST_CHARACTERS = 200_000  # They take 100 MB.


def possible_origins(
    state: State, among: Set[ResourceAddress], texts: Collection[str]
) -> Set[ResourceAddress]:
    """Leaves out resources with no value that `Secrets.found_in` could find in any of the texts,
    unless it would be quicker to decode them all."""
    entries = {address: entry for address, entry, _ in unedited(state) if address in among}
    most = min(sum(map(len, entries.values())) // _BYTES_FOR_A_CHARACTER, _MOST_CHARACTERS)
    if sum(map(len, texts)) > most or not all(map(_PLAIN.issuperset, texts)):
        return among
    starts = {start for text in texts for start in _starts_of_copies(text)}
    # A whole number is stored without quotes.
    stored = {start if start.lstrip("-").isdigit() else f'"{start}' for start in starts}
    search = BytesAhoCorasick([each.encode() for each in stored | _ESCAPES])
    return among - {a for a, entry in entries.items() if not search.find_matches_as_indexes(entry)}


def _starts_of_copies(text: str) -> list[str]:
    if len(text) < SHORTEST_INSIDE_TEXT:
        return [text] if len(text) >= SHORTEST_COPY else []
    places = range(len(text) - SHORTEST_INSIDE_TEXT + 1)
    return [text[place : place + SHORTEST_INSIDE_TEXT] for place in places]
