"""The states that a command works on."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from statekit.backends.base import Backend
from statekit.backends.kind import Listed
from statekit.backends.kinds import is_prefix
from statekit.backends.urls import scheme_of, without_secrets
from statekit.errors import Diagnostic, StatekitError, located, some, warning
from statekit.locate.copies import find_copies
from statekit.locate.discovery import Discovery, Place
from statekit.locate.entry_settings import EntrySettings
from statekit.locate.fleet import read_fleet
from statekit.locate.locator import WORKSPACE, Locator, is_path, lacks_its_state
from statekit.store.records import StateRef
from statekit.terraform import terragrunt
from statekit.workers import Workers


class Among(Enum):
    """Where the states under a prefix or a folder are looked for."""

    LIVE = auto()
    BOTH = auto()
    BOTH_IF_POSSIBLE = auto()  # The store's are enough, if the backend cannot be listed.
    RECORDED = auto()
    EVER = auto()  # Both, and deleted ones whose versions a bucket still keeps.


class Selection(Struct, frozen=True):
    locations: Sequence[str] = ()
    recursive: bool = False
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    fleet: Path | None = None
    waves: Sequence[str] = ()
    shard: str | None = None

    @property
    def is_given(self) -> bool:
        return bool(self.locations or self.fleet or self.recursive)


class Target(Struct):
    backend: Backend
    variables: Mapping[str, Any] = field(default_factory=dict)
    wave: int = 0
    needs: list[str] = field(default_factory=list)  # The identities of the states that go first.
    is_discovered: bool = False  # Then a missing state is reported, and is no error.
    name: str = ""  # Beneath the prefix or the folder in which it was discovered.
    configuration: Path | None = None  # The `dir` of its entry in a fleet file.
    recorded_as: StateRef | None = None  # If only the store led to it.
    settings: EntrySettings = field(default_factory=EntrySettings)

    @property
    def identity(self) -> str:
        """That of its records, even if its backend can no longer be opened."""
        return (self.recorded_as or self.backend).identity


def find_targets(
    selection: Selection,
    locator: Locator,
    workers: Workers,
    notes: list[Diagnostic],
    among: Among = Among.LIVE,
) -> list[Target]:
    if selection.waves and not selection.fleet:
        raise StatekitError("--wave needs a fleet file", "Pass --fleet FILE.")
    owner = owner_of_serials(selection.locations)
    # There it only says whose serials are meant.
    named = (text for text in selection.locations if text != owner)
    places = [Place(text, selection.recursive, owner=owner) for text in named]
    if selection.fleet:
        places += read_fleet(selection.fleet, selection.waves)
    places = places or [Place(".", selection.recursive)]
    discovery = Discovery(locator, workers, selection.include, selection.exclude, notes)
    targets: dict[str, Target] = {}
    of_roots: list[Backend] = []
    for place in places:
        is_gone = (
            among != Among.LIVE and is_path(place.location) and not os.path.lexists(place.location)
        )
        is_many = is_prefix(place.location) or (
            place.recursive and (os.path.isdir(place.location) or is_gone)
        )
        found = (
            _beneath(discovery, place, among)
            if is_many
            else [(e, None) for e in discovery.one(place)]
        )
        for (name, backend, _), ref in found:
            target = Target(
                backend,
                place.variables,
                place.wave,
                [],
                is_many,
                name,
                place.configuration,
                ref,
                place.settings,
            )
            earlier = targets.setdefault(target.identity, target)
            if earlier.settings != target.settings and earlier.is_discovered == is_many:
                raise StatekitError(
                    f"two entries with different `env` or `tf_args` lead to {backend.location}",
                    "The folder's backend settings win over `env`. Leave the address out of the "
                    "block and of `init`, or give each entry its URL and `dir`.",
                )
            if earlier.is_discovered and not is_many:  # Named outright, it keeps its own wave.
                targets[backend.identity] = target
            if backend.folder:
                of_roots.append(backend)
    listed = (t.backend for t in targets.values() if t.is_discovered and among != Among.RECORDED)
    loose = [backend for backend in listed if not backend.folder and backend.identity in targets]
    of_roots += discovery.of_excluded_roots
    for identity, left_out in find_copies(loose, of_roots, workers).items():
        del targets[identity]
        notes.append(left_out)
    if not targets:
        raise StatekitError(
            f"no state matches {some(without_secrets(place.location) for place in places)}",
            "Check the locations, --include and --exclude."
            if among in (Among.LIVE, Among.BOTH, Among.EVER)
            else "Check the locations and their endpoints, --store, --include and --exclude.",
            code="no-match",
        )
    notes += [target.backend.notice for target in targets.values() if target.backend.notice]
    _link_units(list(targets.values()), locator)
    return sorted(targets.values(), key=lambda target: target.wave)


def _beneath(
    discovery: Discovery, place: Place, among: Among
) -> list[tuple[Listed, StateRef | None]]:
    live, failure = [], None
    if among != Among.RECORDED and (is_prefix(place.location) or os.path.isdir(place.location)):
        try:
            live = discovery.beneath(place)
        except StatekitError as error:
            if among != Among.BOTH_IF_POSSIBLE:
                raise
            failure = error
    live += discovery.deleted(place, {each.name for each in live}) if among == Among.EVER else ()
    known = {each.backend.identity for each in live}
    recorded = [] if among == Among.LIVE else list(discovery.recorded(place, known))
    if failure and not recorded:
        raise failure
    if failure:
        cause = failure.diagnostics[0]
        text = f"only the store was asked, since the live states cannot be listed: {cause.message}"
        discovery.notes.append(warning(text, where=cause.where))
    return [*((each, None) for each in live), *recorded]


def locations_beneath(prefix: str, targets: Iterable[Target], locator: Locator) -> list[str]:
    """Texts that name those states as the prefix did: with its options, or by their folders."""
    options = "".join(prefix.partition("?")[1:]) if scheme_of(prefix) else ""

    def location_of(target: Target) -> str:
        backend = target.backend
        with located(backend.location):
            backend.reference()  # A part that the search could not enter says so.
            if not (target.is_discovered or backend.exists()):
                raise StatekitError("there is no such prefix, folder or state", "Check it.")
            text = backend.location + options
            if backend.folder:
                text = f"{backend.folder}{WORKSPACE}{backend.workspace}"
            if locator.open(text).identity != backend.identity:
                hint = "Leave it out with `exclude`. The prefix with `include` still reaches it."
                raise StatekitError("no location can spell this state's name", hint)
        return text

    return [location_of(target) for target in targets]


def owner_of_serials(locations: Sequence[str]) -> str | None:
    """The one other state that is named beside a bare `@SERIAL`."""
    others = [text for text in locations if not lacks_its_state(text)]
    return others[0] if len(others) == 1 < len(locations) else None


def _link_units(targets: list[Target], locator: Locator) -> None:
    by_folder: defaultdict[Path, list[Target]] = defaultdict(list)
    for target in targets:
        if target.backend.folder:
            by_folder[Path(target.backend.folder)].append(target)
    graph = {folder: unit.dependencies for folder, unit in locator.units.items()}
    terragrunt.refuse_cycles(graph)
    for folder, dependencies in graph.items():
        for target, path in product(by_folder[folder], dependencies):
            # A workspace reads the one of its own name, where the dependency has one.
            alike = [t for t in by_folder[path] if t.backend.workspace == target.backend.workspace]
            for needed in alike or [t for t in by_folder[path] if t.backend.workspace == "default"]:
                if needed.wave > target.wave:
                    raise StatekitError(
                        f"{folder} depends on {path}, which is in a later wave",
                        "Move one of them in the fleet file.",
                    )
                target.needs.append(needed.backend.identity)


def connected(links: Iterable[Sequence[str]]) -> dict[str, str]:
    """For each name, the smallest of those that it is linked to at any distance."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while parents.setdefault(name, name) != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    for names in links:
        roots = {root(name) for name in names}
        parents |= dict.fromkeys(roots, min(roots))
    return {name: root(name) for name in list(parents)}


def take_shard(
    targets: list[Target], shard: str | None, destinations: Mapping[str, Sequence[Backend]]
) -> list[Target]:
    """By a hash of each name, so that runners agree even if they do not list the same states."""
    if shard is None:
        return targets
    index, _, total = shard.partition("/")
    if not (index.isdecimal() and total.isdecimal() and 1 <= int(index) <= int(total)):
        raise StatekitError(f"--shard {shard} is not I/N with I from 1 to N", "Write it as 2/4.")
    backends = [t.backend for t in targets] + [b for found in destinations.values() for b in found]
    # Runners check out to different folders, so a local state goes by its relative path.
    names = {
        b.identity: _relative(b) if b.is_named_by_path else b.native_identity for b in backends
    }
    links = [[t.backend.identity, *t.needs] for t in targets]
    links += [[source, *(b.identity for b in found)] for source, found in destinations.items()]
    groups = connected([names[identity] for identity in link] for link in links)

    def shard_of(target: Target) -> int:
        name = groups[names[target.backend.identity]].encode(errors="replace")
        return int.from_bytes(hashlib.sha256(name).digest()) % int(total) + 1

    return [target for target in targets if shard_of(target) == int(index)]


def _relative(backend: Backend) -> str:
    return backend.identity.replace(f"{Path.cwd()}/", "")
