"""The parts of a location that is written as a URL."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")


def scheme_of(text: str) -> str | None:
    found = _SCHEME.match(text)
    return found[1].lower() if found else None


def path_and_options(text: str) -> tuple[str, dict[str, str]]:
    # Not parse_qsl: a + in a base64 key or a version ID is not a space.
    path, _, query = text.partition("://")[2].partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    return path, {unquote(name): unquote(value) for name, _, value in pairs}


def without_option(text: str, name: str) -> tuple[str, str | None]:
    """The URL, otherwise exactly as it was written, and the option's value."""
    path, _, query = text.partition("?")
    kept = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] != name)
    return f"{path}?{kept}" if kept else path, path_and_options(text)[1].get(name)


def without_secrets(text: str) -> str:
    """For naming a location that could not be parsed."""
    return re.sub(r"://.*@", "://", text).partition("?")[0] if scheme_of(text) else text


def with_options(location: str, options: Mapping[str, Any], *left_out: str) -> str:
    def spelt(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(value)
        return value if isinstance(value, str) else json.dumps(value)

    kept = {name: spelt(value) for name, value in options.items() if name not in left_out}
    return f"{location}?{urlencode(kept, safe=':/,', quote_via=quote)}" if kept else location
