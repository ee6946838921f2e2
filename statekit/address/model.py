"""Addresses as values. Each prints as Terraform prints it, and parses back."""

import unicodedata
from typing import NamedTuple

Key = int | str | None

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def is_identifier(name: str) -> bool:
    return not name.startswith("-") and name.replace("-", "_").isidentifier()


def escape(text: str) -> str:
    """Text as it stands between the quotes of an HCL string."""
    if not text.isprintable() or '"' in text or "\\" in text:
        text = "".join(map(_escape_character, text))
    return text.replace("${", "$${").replace("%{", "%%{")


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    point = ord(character)
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"


def format_key(key: Key) -> str:
    if key is None:
        return ""
    return f"[{key}]" if isinstance(key, int) else f'["{escape(key)}"]'


def normal_key(key: Key) -> Key:
    """Terraform composes every string of a configuration (NFC), and so every key."""
    return unicodedata.normalize("NFC", key) if isinstance(key, str) else key


def key_order(key: Key) -> tuple[int, int | str]:
    if key is None:
        return 0, 0
    return (1, key) if isinstance(key, int) else (2, key)


class ModuleStep(NamedTuple):
    name: str
    key: Key = None


ModulePath = tuple[ModuleStep, ...]


def format_module(path: ModulePath) -> str:
    return ".".join([f"module.{name}{format_key(key)}" for name, key in path])


def without_keys(path: ModulePath) -> ModulePath:
    return tuple(ModuleStep(step.name) for step in path)


class ResourceAddress(NamedTuple):
    module: ModulePath
    mode: str
    type: str
    name: str

    @property
    def local(self) -> str:
        """The address inside its module."""
        return f"{'data.' if self.mode == 'data' else ''}{self.type}.{self.name}"

    @property
    def in_configuration(self) -> str:
        """The address with no module keys, as `dependencies` spells it."""
        return "".join([f"module.{step.name}." for step in self.module]) + self.local

    def __str__(self) -> str:
        return f"{format_module(self.module)}.{self.local}" if self.module else self.local


class InstanceAddress(NamedTuple):
    resource: ResourceAddress
    key: Key = None

    def __str__(self) -> str:
        return f"{self.resource}{format_key(self.key)}"


def listing_order(address: InstanceAddress) -> tuple[object, ...]:
    """The order of `terraform state list`."""
    module, mode, kind, name = address.resource
    steps = [(step.name, key_order(step.key)) for step in module]
    return len(module), steps, mode, kind, name, key_order(address.key)
