"""One model for both formats: resources by address, over JSON that is kept as it was read."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

from msgspec import Raw, Struct

from statekit.address.model import (
    InstanceAddress,
    Key,
    ModulePath,
    ModuleStep,
    ResourceAddress,
    normal_key,
)
from statekit.address.paths import Path
from statekit.address.pattern import Match, Pattern
from statekit.address.provider import TOFU_REGISTRY, Provider, parse_provider, parse_v3_provider
from statekit.address.tokens import ANY_KEY
from statekit.state.text import (
    NULL,
    Fields,
    Layout,
    decode_fields,
    encode,
    with_field,
    with_sorted_fields,
)

FORMAT_3_RELEASE = re.compile(r"v?0\.([0-9]|1[01])(\..*)?")
FORMAT_4_RELEASE = re.compile(r"v?(0\.1[2-5]|1\.[0-9]{1,3})(\.[0-9]{1,3})?")


class Instance(Struct, frozen=True, gc=False):
    """All that is stored under one address: the current object and any deposed ones."""

    entries: tuple[Raw, ...]  # Format 4 has one for each object, format 3 one for them all.
    provider: str | None = None  # Its own: format 3, or OpenTofu's provider for_each.
    dependencies: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()  # Before 0.12.14, relative to the module.
    moved: bool = False  # The writer must give it its key and its place.
    concealed: tuple[Path, ...] = ()  # Attributes that a step set to secrets. Only the store knows.

    def entries_with(self, name: str, value: object) -> tuple[Raw, ...]:
        edited = (with_field(decode_fields(entry), name, value) for entry in self.entries)
        return tuple(Raw(encode(fields)) for fields in edited)


class Unread(NamedTuple):
    """Instances that were found sound, and are not split apart until something needs them."""

    size: int
    read: Callable[[Raw], dict[Key, Instance]]


class Resource:
    __slots__ = ("_instances", "edited", "entry", "provider")

    def __init__(
        self,
        instances: dict[Key, Instance] | Unread,
        provider: str | None = None,
        entry: Raw | None = None,  # As read, for the fields that the model does not know.
    ) -> None:
        self._instances, self.provider, self.entry = instances, provider, entry
        self.edited = False

    @property
    def instances(self) -> dict[Key, Instance]:
        if isinstance(self._instances, Unread):
            assert self.entry is not None
            self._instances = self._instances.read(self.entry)
        return self._instances

    @property
    def own_providers(self) -> set[str | None]:
        """Those that its instances name. One that does is never left unread."""
        is_unread = isinstance(self._instances, Unread)
        return set() if is_unread else {instance.provider for instance in self.instances.values()}

    @property
    def size(self) -> int:
        return self._instances.size if isinstance(self._instances, Unread) else len(self._instances)


_BARE_ROOT_MODULE = {"path": Raw(b'["root"]')}
_Scope = tuple[ModulePath, str | None]  # A module instance, or every instance of a call in it.


@dataclass(eq=False)
class State:
    format: int
    serial: int
    lineage: str
    terraform_version: str
    fields: Fields  # The top level, as read.
    layout: Layout
    resources: dict[ResourceAddress, Resource] = field(default_factory=dict)
    stored: list[tuple[ResourceAddress, Raw]] = field(default_factory=list)  # Format 4's order.
    modules: dict[ModulePath, Fields] = field(default_factory=dict)  # Format 3's module entries.
    # Gives the secrets that the state held before, whose copies may still be in it.
    earlier_secrets: Callable[[], Iterable[str]] = tuple
    original: "State | None" = None  # For a draft's state, what it was before any step.
    _owned: set[ResourceAddress] = field(default_factory=set)
    _scopes: dict[_Scope, dict[ResourceAddress, None]] | None = None

    @property
    def writer(self) -> tuple[int, ...]:
        return version_tuple(self.terraform_version)

    @property
    def is_for_tofu(self) -> bool:
        return any(TOFU_REGISTRY in (each.provider or "") for each in self.resources.values())

    def copy(self) -> Self:
        """Cheap: the two share each resource until one of them edits it."""
        duplicate = copy(self)
        duplicate.resources, duplicate.modules = dict(self.resources), dict(self.modules)
        duplicate._owned, duplicate._scopes, self._owned = set(), None, set()
        return duplicate

    def instances(
        self, but: Container[ResourceAddress] = ()
    ) -> Iterator[tuple[InstanceAddress, Instance]]:
        for address, resource in self.resources.items():
            for key, instance in () if address in but else resource.instances.items():
                yield InstanceAddress(address, key), instance

    def count(self) -> int:
        return sum(resource.size for resource in self.resources.values())

    def get(self, address: InstanceAddress) -> Instance | None:
        resource = self.resources.get(address.resource)
        return resource.instances.get(address.key) if resource else None

    def __getitem__(self, address: InstanceAddress) -> Instance:
        return self.resources[address.resource].instances[address.key]

    def provider_text(self, address: InstanceAddress) -> str:
        return self[address].provider or self.resources[address.resource].provider or ""

    def provider(self, address: InstanceAddress) -> Provider:
        text = self.provider_text(address)
        if self.format == 3:
            return parse_v3_provider(text, address.resource)
        return parse_provider(text)

    def providers(self) -> set[Provider]:
        if self.format == 3:
            return {self.provider(address) for address, _ in self.instances()}
        texts = {resource.provider for resource in self.resources.values()}
        texts.update(*(resource.own_providers for resource in self.resources.values()))
        return {parse_provider(text) for text in texts if text}

    def edit(self, address: ResourceAddress) -> Resource:
        """The resource, made this state's own so that it may be changed."""
        resource = self.resources[address]
        if address not in self._owned:
            self.put(address, Resource(dict(resource.instances), resource.provider, resource.entry))
        return self.resources[address]

    def put(self, address: ResourceAddress, resource: Resource) -> None:
        resource.edited = True
        self.resources[address] = resource
        self._owned.add(address)
        if self._scopes is not None:
            _register(self._scopes, address)

    def stored_outputs(self) -> Fields:
        """The root module's, as they were read."""
        stored = (self.fields if self.format == 4 else self.modules.get((), {})).get(
            "outputs", NULL
        )
        outputs = {} if stored == NULL else decode_fields(stored)
        return {name: output for name, output in outputs.items() if output != NULL}

    def set_outputs(self, changes: Mapping[str, Mapping[str, object] | Raw | None]) -> None:
        """None removes one."""
        if not changes:
            return
        holder = self.fields if self.format == 4 else self.modules.get((), _BARE_ROOT_MODULE)
        outputs = with_sorted_fields(self.stored_outputs(), changes)
        edited = with_field(holder, "outputs", Raw(encode(outputs)), "resources")
        if self.format == 4:
            self.fields = edited
        else:
            self.modules[()] = edited

    def beneath(self, module: ModulePath, call: str | None = None) -> list[ResourceAddress]:
        """The resources in and under a module instance, or under every instance of its `call`."""
        if not module and call is None:
            return list(self.resources)
        if self._scopes is None:
            self._scopes = {}
            for address in self.resources:
                _register(self._scopes, address)
        return [found for found in self._scopes.get((module, call), ()) if found in self.resources]

    def select(self, pattern: Pattern) -> list[Match]:
        matches: list[Match] = []
        for address in self._candidates(pattern):
            found = pattern.match_resource(address)
            if found is None:
                continue
            captures, depth = found
            instances = self.resources[address].instances
            # Format 3 writes `count = 1` with no index.
            implied_zero = self.format == 3 and None in instances and 0 not in instances
            if pattern.key is None:
                matches += [Match(InstanceAddress(address, k), captures, depth) for k in instances]
            elif pattern.key is ANY_KEY:
                for key in instances:
                    if key is not None or implied_zero:
                        taken = (*captures.values, 0 if key is None else key)
                        with_key = captures._replace(values=taken)
                        matches.append(Match(InstanceAddress(address, key), with_key, depth))
            elif pattern.key in instances:
                matches.append(Match(InstanceAddress(address, pattern.key), captures, depth))
            elif pattern.key == 0 and implied_zero:
                matches.append(Match(InstanceAddress(address), captures, depth))
            elif isinstance(pattern.key, str) and not pattern.key.isascii():
                alike = (key for key in instances if normal_key(key) == normal_key(pattern.key))
                matches += [Match(InstanceAddress(address, key), captures, depth) for key in alike]
        return matches

    def _candidates(self, pattern: Pattern) -> list[ResourceAddress]:
        """Narrow by the pattern's literal start, so that a step costs what it touches."""
        if pattern.any_path:
            return list(self.resources)
        path: ModulePath = ()
        for number, (name, key) in enumerate(pattern.steps, 1):
            if "*" in name:
                return self.beneath(path)
            whole_call = key is None and not pattern.resource and number == len(pattern.steps)
            if key is ANY_KEY or whole_call:
                return self.beneath(path, name)
            path += (ModuleStep(name, key),)
        if pattern.resource and "*" not in "".join(pattern.resource):
            address = ResourceAddress(path, *pattern.resource)
            return [address] if address in self.resources else []
        return self.beneath(path)


def _register(scopes: dict[_Scope, dict[ResourceAddress, None]], address: ResourceAddress) -> None:
    for depth, step in enumerate(address.module):
        scopes.setdefault((address.module[:depth], step.name), {})[address] = None
        scopes.setdefault((address.module[: depth + 1], None), {})[address] = None


@lru_cache(maxsize=64)
def version_tuple(text: str) -> tuple[int, ...]:
    """Major, minor and patch; zeros where the text gives none."""
    found = re.match(r"v?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\.([0-9]{1,9}))?", text)
    return tuple(int(part or 0) for part in found.groups()) if found else (0, 0, 0)
