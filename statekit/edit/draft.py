"""A state being edited, which remembers where each of its instances came from."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ModulePath, ResourceAddress
from statekit.edit.configuration_source import ConfigurationSource
from statekit.errors import Diagnostic, Problems, StatekitError, note, some, warning
from statekit.state.model import Instance, Resource, State

Moves = Mapping[InstanceAddress, InstanceAddress]


class Origin(NamedTuple):
    draft: "Draft"
    address: InstanceAddress


@dataclass(frozen=True, eq=False)
class ImportRequest:
    id: str = field(repr=False)
    is_secret: bool
    where: str | None
    provider: str | None = None  # That of the object which it replaces.
    stand_in: Instance | None = field(default=None, repr=False)  # That object, if its type stays.
    replaces: Origin | None = None  # Where that object was first. The two count as one.


class Draft:
    def __init__(self, location: str, before: State) -> None:
        self.location = location
        self.before = before
        self.state = before.copy()
        self.start = before  # As the current playbook found it.
        # Both hold only the instances that moved: since `before`, and since `start`.
        self.origins: dict[InstanceAddress, Origin | ImportRequest] = {}
        self.recent: dict[InstanceAddress, Origin] = {}
        self.removed: list[Origin] = []
        self.rewritten: set[InstanceAddress] = set()  # A step changed these objects' attributes.
        self.requested: dict[InstanceAddress, ImportRequest] = {}
        self.moved_shells: dict[ResourceAddress, ResourceAddress] = {}
        self.upgraded = False
        self.configuration_source = ConfigurationSource()
        self.findings: list[Diagnostic] = []

    def note(self, message: str, where: str | None = None) -> None:
        self.findings.append(note(message, where=where))

    def warn(self, message: str, hint: str | None = None, where: str | None = None) -> None:
        self.findings.append(warning(message, hint, where))

    def close(self) -> None:
        """Origins point back at drafts. Left to the collector, a fleet's states would pile up."""
        self.origins, self.recent, self.removed = {}, {}, []

    def begin_playbook(self) -> None:
        self.start, self.recent, self.moved_shells = self.state.copy(), {}, {}

    def origin_of(self, address: InstanceAddress) -> Origin | None:
        """Where the object was before the run. None for one that the run imports afresh."""
        origin = self.origins.get(address, Origin(self, address))
        return origin if isinstance(origin, Origin) else origin.replaces

    def start_address(self, address: InstanceAddress) -> InstanceAddress:
        return self.recent[address].address if address in self.recent else address

    def remove(self, addresses: list[InstanceAddress]) -> None:
        for address in addresses:
            origin = self.origins.pop(address, Origin(self, address))
            if isinstance(origin, Origin):
                self.removed.append(origin)
            self.recent.pop(address, None)
            self.detach(address)

    def move(self, moves: Moves, receiver: "Draft | None" = None) -> None:
        taker = receiver or self
        move_together({Origin(self, old): Origin(taker, new) for old, new in moves.items()})

    def attach(self, address: InstanceAddress, instance: Instance, home: Resource) -> None:
        """`home` gives a new resource its provider and its other fields."""
        existing = self.state.resources.get(address.resource)
        if existing is None or not existing.instances:
            self.state.put(address.resource, Resource({}, home.provider, home.entry))
        self.state.edit(address.resource).instances[address.key] = replace(instance, moved=True)

    def detach(self, address: InstanceAddress) -> Instance:
        resource = self.state.edit(address.resource)
        instance = resource.instances.pop(address.key)
        self.rewritten.discard(address)
        if not resource.instances:
            del self.state.resources[address.resource]
        return instance

    def move_shells(self, modules: Mapping[ModulePath, ModulePath | None]) -> None:
        """A module that left, or was removed (None), takes along what holds no objects:
        resources with `count = 0`, and format 3's module entries."""
        state = self.state
        shells = {
            address: (state.resources.pop(address), new and new + address.module[len(old) :])
            for old, new in modules.items()
            for address in state.beneath(old)
            if not state.resources[address].instances
        }
        for address, (shell, module) in shells.items():
            if module and (target := address._replace(module=module)) not in state.resources:
                state.put(target, Resource({}, shell.provider, shell.entry))
                self.moved_shells[address] = target
        entries = [
            (new and new + path[len(old) :], state.modules.pop(path))
            for old, new in modules.items()
            for path in list(state.modules)
            if path[: len(old)] == old
        ]
        for path, fields in entries:
            if path:
                state.modules.setdefault(path, fields)


def move_together(moves: Mapping[Origin, Origin]) -> None:
    """All at once, so that shifts and swaps work. Changes nothing if it raises."""
    moves = {source: target for source, target in moves.items() if source != target}
    _check_targets(moves)
    _check_providers(moves)
    rewritten = [target for (giver, old), target in moves.items() if old in giver.rewritten]
    carried = [
        (
            giver.state.resources[address.resource],
            giver.origins.pop(address, Origin(giver, address)),
            giver.recent.pop(address, Origin(giver, address)),
            giver.detach(address),
        )
        for giver, address in moves
    ]
    for (taker, address), (home, origin, recent, instance) in zip(
        moves.values(), carried, strict=True
    ):
        taker.attach(address, instance, home)
        taker.origins[address], taker.recent[address] = origin, recent
    for taker, address in rewritten:
        taker.rewritten.add(address)


def _check_targets(moves: Mapping[Origin, Origin]) -> None:
    problems = Problems()
    sources: defaultdict[Origin, list[InstanceAddress]] = defaultdict(list)
    for (giver, old), target in moves.items():
        taker, new = target
        sources[target].append(old)
        with problems:
            _check_same_type(old, new)
            check_format_holds(taker.state, new)
        if taker.state.get(new) and target not in moves:
            there = "" if taker is giver else f" in {taker.location}"
            problems.add(
                f"cannot move {old} to {new}, which already exists{there}",
                "Choose another address, or move or remove the existing instance first.",
            )
    for target, rivals in sources.items():
        if len(rivals) > 1:
            problems.add(
                f"{some(rivals)} would collide at {target.address}", "Give each a key of its own."
            )
    problems.raise_any()


def _check_providers(moves: Mapping[Origin, Origin]) -> None:
    problems = Problems()
    providers: dict[tuple[Draft, ResourceAddress], object] = {}
    for source, (taker, (resource, _)) in moves.items():
        if isinstance(source.draft.origins.get(source.address), ImportRequest):
            continue  # Its provider is not known until it has been imported.
        if (taker, resource) not in providers:
            existing = taker.state.resources.get(resource, Resource({})).instances
            members = (Origin(taker, InstanceAddress(resource, key)) for key in existing)
            model = next((member for member in members if member not in moves), source)
            providers[taker, resource] = _provider_kind(model)
        if _provider_kind(source) != providers[taker, resource]:
            problems.add(
                f"{source.address} uses {source.draft.state.provider(source.address)}, and "
                f"cannot join {resource}, which has a different provider",
                "Run replace_provider on one of them first.",
            )
    problems.raise_any()


def _provider_kind(instance: Origin) -> object:
    """What the instances of one resource must share. Only the provider's key may differ."""
    provider = instance.draft.state.provider(instance.address)
    return provider.source, provider.module, provider.alias, provider.key is None


def _check_same_type(source: InstanceAddress, target: InstanceAddress) -> None:
    if source.resource.mode != target.resource.mode:
        raise StatekitError(
            f"cannot move {source.resource} to {target.resource}: only one is a data source",
            "Remove the old address; Terraform reads data sources afresh.",
        )
    if source.resource.type != target.resource.type:
        raise StatekitError(
            f"cannot move {source.resource} to {target.resource}: a move never changes the type",
            "Use a `reimport` step, which lets the provider read the object as the new type.",
        )


def check_format_holds(state: State, address: InstanceAddress) -> None:
    module_keys = any(step.key is not None for step in address.resource.module)
    if state.format == 3 and (module_keys or isinstance(address.key, str)):
        what = "a module key" if module_keys else "a string key"
        raise StatekitError(
            f"format 3 cannot hold {what}, as in {address}",
            "Upgrade the state first: add an `upgrade` step, or run `statekit upgrade --to 0.12`.",
        )
