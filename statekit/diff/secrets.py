"""Which values are secret: the marked, those named or typed like one, and their copies."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from statekit.address.model import escape
from statekit.address.paths import Path
from statekit.diff.secret_signs import (
    has_secret_name,
    may_name_a_secret,
    secret_keys,
    shows_a_secret,
)
from statekit.state.identity import stored_alike
from statekit.state.model import State
from statekit.state.objects import Object, leaves, objects_of, outputs_of
from statekit.state.text import go_escaped

MASK = "(sensitive)"


class Values(Enum):
    """How much of an attribute's value is shown."""

    HIDDEN = "hidden"
    MASKED = "masked"
    PLAIN = "plain"


# States before 0.14 mark nothing, and later ones only what the provider declared.
_SECRET_BY_TYPE = {
    "random_password": ("result", "bcrypt_hash"),
    "random_bytes": ("base64", "hex"),
    "aws_ssm_parameter*": ("value", "values"),
    "aws_api_gateway_api_key": ("value",),
    "azurerm_key_vault_secret": ("value",),
    "kubernetes_secret*": ("data", "binary_data"),
    "vault_*": ("data", "data_json"),
    "github_*_secret": ("plaintext_value", "encrypted_value"),
    "gitlab_*_variable": ("value",),
    "tfe_variable": ("value",),
    "local_sensitive_file": ("content", "content_base64"),
    "local_file": ("sensitive_content",),
    "helm_release": ("set_sensitive",),
}
# Shorter secrets would hide unrelated values, so they are masked only where they are known.
SHORTEST_COPY = 4
SHORTEST_INSIDE_TEXT = 8
_FEW = 100  # Up to this many secrets, a search for each is quicker than one pass for them all.


@lru_cache(maxsize=1024)
def secret_attributes(kind: str) -> list[Path]:
    patterns = _SECRET_BY_TYPE.items()
    return [(name,) for pattern, names in patterns if fnmatchcase(kind, pattern) for name in names]


def secret_paths(kind: str, found: Object) -> set[Path]:
    """The paths at and under which all is secret."""
    paths = {_locate(found.attributes, mark) for mark in found.sensitive}
    paths.update(secret_attributes(kind))
    paths.update(found.concealed)
    _add_named(found.attributes, (), paths)
    return paths


def named_secret_paths(value: Any) -> set[Path]:
    paths: set[Path] = set()
    _add_named(value, (), paths)
    return paths


def _add_named(value: Any, path: Path, paths: set[Path]) -> None:
    if isinstance(value, dict):
        secret = secret_keys(value)
        for name, inner in value.items():
            if name in secret:
                paths.add((*path, name))
            elif inner and isinstance(inner, (dict, list)):
                _add_named(inner, (*path, name), paths)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            if isinstance(inner, (dict, list)):
                _add_named(inner, (*path, index), paths)


def _locate(value: Any, mark: Path) -> Path:
    """The stored place of a mark. Where it cannot be followed, all from there down is secret."""
    path: Path = ()
    for step in mark:
        if isinstance(value, dict) and value.keys() == {"value", "type"}:
            if step in value:
                return path  # Either a dynamic value's wrapper or a block: hide both readings.
            value, path = value["value"], (*path, "value")
        in_map = isinstance(value, dict) and isinstance(step, str) and step in value
        in_list = isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value)
        if not (in_map or in_list):
            return path if path or not isinstance(step, str) else (step,)
        value, path = value[step], (*path, step)
    return path


def _at(value: Any, path: Path) -> Any:
    for step in path:
        if isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
            value = value[step]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def is_under(path: Path, roots: set[Path]) -> bool:
    return any(path[:length] in roots for length in range(len(path) + 1))


class Secrets:
    """Known secret values, to find their copies by."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # By how a value starts.
        for value in values:
            self._add(value)

    @staticmethod
    def of(*states: State) -> "Secrets":
        return SecretFinder().with_those_of(*states)

    @staticmethod
    def of_each(states: Iterable[State]) -> "Secrets":
        """Only one of them is in memory at a time, and the one before it."""
        finder = SecretFinder()
        for state in states:
            finder.with_those_of(state)
        return finder.with_those_of()

    @property
    def values(self) -> frozenset[str]:
        return frozenset(self._values)

    def learn(self, value: Any, paths: set[Path]) -> None:
        for path in paths:
            for _, leaf in leaves(_at(value, path)):
                if isinstance(leaf, str | int) and not isinstance(leaf, bool):
                    self._add(str(leaf))

    def learn_object(self, kind: str, found: Object) -> set[Path]:
        """Gives the paths at which it has them."""
        self.learn(found.attributes, paths := secret_paths(kind, found))
        return paths

    def learn_outputs(self, state: State) -> None:
        for name, output in outputs_of(state).items():
            self.learn(output.get("value"), output_secret_paths(name, output))

    def learn_inside(self, value: Any) -> None:
        """Learns each text that `masked` would hide, and the secrets of JSON that one holds."""
        for _, leaf in leaves(value):
            if isinstance(leaf, str) and self.is_revealed_by(leaf):
                self._add(leaf)
                with suppress(ValueError, RecursionError):
                    document = json.loads(leaf, parse_int=str)
                    self.learn(document, named_secret_paths(document))

    def add_spelt(self, values: Iterable[str]) -> None:
        """For the `values` of other secrets, which have every spelling already."""
        for value in values:
            self._add_spelling(value)

    def _add(self, value: str) -> None:
        for spelling in _spellings(value):
            self._add_spelling(spelling)

    def _add_spelling(self, value: str) -> None:
        if len(value) >= SHORTEST_COPY:
            self._values.add(value)
        if len(value) >= SHORTEST_INSIDE_TEXT:
            self._lengths.setdefault(value[:SHORTEST_INSIDE_TEXT], set()).add(len(value))

    def found_in(self, text: str) -> bool:
        if text in self._values or not self._lengths:
            return text in self._values
        if len(self._values) <= _FEW:
            return any(v in text for v in self._values if len(v) >= SHORTEST_INSIDE_TEXT)
        return any(
            text[start : start + length] in self._values
            for start in range(len(text) - SHORTEST_INSIDE_TEXT + 1)
            for length in self._lengths.get(text[start : start + SHORTEST_INSIDE_TEXT], ())
        )

    def is_revealed_by(self, text: str) -> bool:
        """Whether showing the text would show a secret: a known one, or one that it betrays."""
        if self.found_in(text) or shows_a_secret(text):
            return True
        if text.lstrip()[:1] in ("{", "[", '"') and (self._values or may_name_a_secret(text)):
            with suppress(ValueError, RecursionError):
                return self._holds_a_secret(json.loads(text, parse_int=str))
        return False

    def _holds_a_secret(self, document: Any) -> bool:
        named, texts = named_secret_paths(document), set()
        for path, leaf in leaves(document):
            if isinstance(leaf, str) and leaf:
                if named and (path in named or path[:-1] in named) and not leaf.startswith("arn:"):
                    return True
                texts.add(leaf)
        return any(map(self.is_revealed_by, texts))

    def masked(self, value: Any, paths: set[Path]) -> Any:
        """A copy of `value` that may be shown."""
        return _hidden(value, paths, self.is_revealed_by, lambda _: MASK)

    def scrub(self, text: str) -> str:
        """Another program's output, with each known secret masked, plain or quoted."""
        for value in sorted(self._values, key=len, reverse=True):
            for spelling in {value, escape(value), *filter(_is_long, value.splitlines())}:
                text = text.replace(spelling, MASK)
        return text

    def hide(
        self, value: Any, paths: set[Path], mask: Callable[[Path], object], at: Path = ()
    ) -> Any:
        """As `masked`, with `mask(path)` as the mask, for a value that stands `at` that path."""
        return _hidden(value, paths, self.is_revealed_by, mask, at)


class SecretFinder:
    """Gathers the secrets of a series of states, and skips what each shares with the one before."""

    def __init__(self) -> None:
        self._secrets = Secrets()
        self._last: State | None = None

    def with_those_of(self, *states: State) -> Secrets:
        for state in states:
            earlier, self._last = self._last, state
            if earlier is None or earlier.earlier_secrets is not state.earlier_secrets:
                self._secrets.add_spelt(state.earlier_secrets())
            shared = stored_alike(earlier, state) if earlier else ()
            for address, instance in state.instances(but=shared):
                is_known = earlier is not None and earlier.get(address) == instance
                for found in () if is_known else objects_of(state, instance):
                    self._secrets.learn_object(address.resource.type, found)
            self._secrets.learn_outputs(state)
        return self._secrets


def _hidden(
    value: Any,
    paths: set[Path],
    is_secret: Callable[[str], bool],
    mask: Callable[[Path], object],
    path: Path = (),
) -> Any:
    if value is None:
        return value
    if path in paths and value not in ("", [], {}):
        return mask(path)
    if isinstance(value, dict):
        if any(map(is_secret, value)):
            return mask(path)
        return {k: _hidden(v, paths, is_secret, mask, (*path, k)) for k, v in value.items()}
    if isinstance(value, list):
        return [_hidden(v, paths, is_secret, mask, (*path, i)) for i, v in enumerate(value)]
    return mask(path) if is_secret(str(value)) else value


def _spellings(value: str) -> set[str]:
    """As it stands inside a JSON string or a URL, too. `origins.py` relies on each other spelling
    having a `%` or a backslash."""
    if value.isascii() and value.isalnum():
        return {value}
    in_json = {json.dumps(value, ensure_ascii=each)[1:-1] for each in (True, False)}
    by_go = {go_escaped(each.encode(errors="replace")).decode() for each in in_json}
    return {value, *in_json, *by_go, quote(value, safe="", errors="replace")}


def _is_long(line: str) -> bool:
    return len(line.strip()) >= 2 * SHORTEST_INSIDE_TEXT


def output_secret_paths(name: str, output: dict[str, Any]) -> set[Path]:
    paths: set[Path] = {()} if output.get("sensitive") or has_secret_name(name) else set()
    _add_named(output.get("value"), (), paths)
    return paths
