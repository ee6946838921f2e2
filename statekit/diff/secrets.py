"""Which values are secret: the marked, those named or typed like one, and their copies."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from statekit.address.model import escape, format_key, is_identifier
from statekit.state.model import State
from statekit.state.objects import Object, Path, leaves, objects_of, outputs_of

MASK = "(sensitive)"

# The end of a name decides: `master_password` is a secret, `password_length` is not.
_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|secret|token|credential|plaintext|connection_?string"
    r"|kube_?(admin_)?config|secret_(string|binary|data|value)|(^|_)(pass|pwd|psk)"
    r"|(private|secret|api|access|auth|master|primary|secondary|shared|account|client|license"
    r"|encryption|signing|customer|instrumentation)_?key)"
    r"s?(_(wo|raw|pem|openssh|pkcs8|json|data|b64|base64|hash|value|v?[0-9]+))*$"
)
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
_SHORTEST_COPY = 4
_SHORTEST_INSIDE_TEXT = 8


@lru_cache(maxsize=4096)
def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"[-. ]", "_", name[-80:].lower())))


@lru_cache(maxsize=1024)
def _secret_attributes(kind: str) -> list[Path]:
    patterns = _SECRET_BY_TYPE.items()
    return [(name,) for pattern, names in patterns if fnmatchcase(kind, pattern) for name in names]


def format_path(path: Path) -> str:
    steps = (f".{s}" if isinstance(s, str) and is_identifier(s) else format_key(s) for s in path)
    return "".join(steps).removeprefix(".")


def secret_paths(kind: str, found: Object) -> set[Path]:
    """The paths at and under which all is secret."""
    paths = {_locate(found.attributes, mark) for mark in found.sensitive}
    paths.update(_secret_attributes(kind))
    _add_named(found.attributes, (), paths)
    return paths


def _add_named(value: Any, path: Path, paths: set[Path]) -> None:
    if isinstance(value, dict):
        label = value.get("name") if "value" in value else None
        if isinstance(label, str) and has_secret_name(label):
            paths.add((*path, "value"))  # An entry such as {name: DB_PASSWORD, value: ...}.
        for name, inner in value.items():
            if has_secret_name(name) and not isinstance(inner, bool):
                paths.add((*path, name))
            elif isinstance(inner, dict | list):
                _add_named(inner, (*path, name), paths)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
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


def is_under(path: Path, roots: set[Path]) -> bool:
    return any(path[:length] in roots for length in range(len(path) + 1))


class Secrets:
    """Known secret values, to find their copies by."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # By how a value starts.
        for value in values:
            self._add(value)

    @classmethod
    def of(cls, *states: State) -> "Secrets":
        secrets = cls()
        for state in states:
            for address, instance in state.instances():
                for found in objects_of(state, instance):
                    secrets.learn(found.attributes, secret_paths(address.resource.type, found))
            for name, output in outputs_of(state).items():
                secrets.learn(output.get("value"), output_secret_paths(name, output))
        return secrets

    def learn(self, value: Any, paths: set[Path]) -> None:
        for path, leaf in leaves(value) if paths else ():
            if isinstance(leaf, str | int) and not isinstance(leaf, bool) and is_under(path, paths):
                self._add(str(leaf))

    def _add(self, value: str) -> None:
        if len(value) >= _SHORTEST_COPY:
            self._values.add(value)
        if len(value) >= _SHORTEST_INSIDE_TEXT:
            self._lengths.setdefault(value[:_SHORTEST_INSIDE_TEXT], set()).add(len(value))

    def found_in(self, text: str) -> bool:
        if text in self._values or not self._lengths:
            return text in self._values
        return any(
            text[start : start + length] in self._values
            for start in range(len(text) - _SHORTEST_INSIDE_TEXT + 1)
            for length in self._lengths.get(text[start : start + _SHORTEST_INSIDE_TEXT], ())
        )

    def scrub(self, text: str) -> str:
        """Another program's output, with each known secret masked, plain or quoted."""
        for value in sorted(self._values, key=len, reverse=True):
            for spelling in {value, escape(value), *filter(_is_long, value.splitlines())}:
                text = text.replace(spelling, MASK)
        return text

    def hide(
        self, value: Any, paths: set[Path], mask: Callable[[Path], object], path: Path = ()
    ) -> Any:
        """A copy of `value` with `mask(path)` in place of each secret."""
        if value is None or (not paths and not self._values):
            return value
        if path in paths and value not in ("", [], {}):
            return mask(path)
        if isinstance(value, dict):
            if any(map(self.found_in, value)):
                return mask(path)
            return {k: self.hide(v, paths, mask, (*path, k)) for k, v in value.items()}
        if isinstance(value, list):
            return [self.hide(v, paths, mask, (*path, i)) for i, v in enumerate(value)]
        return mask(path) if self.found_in(str(value)) else value


def _is_long(line: str) -> bool:
    return len(line.strip()) >= 2 * _SHORTEST_INSIDE_TEXT


def output_secret_paths(name: str, output: dict[str, Any]) -> set[Path]:
    paths: set[Path] = {()} if output.get("sensitive") or has_secret_name(name) else set()
    _add_named(output.get("value"), (), paths)
    return paths
