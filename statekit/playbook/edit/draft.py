"""A state being edited, which records where each instance came from and what was changed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ModulePath, ResourceAddress
from statekit.errors import Diagnostic, Problems, StatekitError, note, some, warning
from statekit.playbook.edit.configuration_source import ConfigurationSource
from statekit.state.entries import without_deposed
from statekit.state.identity import Identity, identities_by_key
from statekit.state.matcher import Matcher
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
    # That object, if its type stays.
    replaced_instance: Instance | None = field(default=None, repr=False)
    replaces: Origin | None = None  # Where that object was first. The two count as one.
    # Where the current playbook found that object, and what it depends on.
    follows: Origin | None = None
    dependencies: tuple[str, ...] = ()


class EarlierOrigin(NamedTuple):
    """The origin of an instance that was brought back from an earlier content."""

    draft: "Draft"  # The one that it was brought back to.
    identities: Mapping[str | None, Identity]  # Of its objects as they came, by deposed key.
    matcher: Matcher  # From that content to today.


class EditKind(Flag):
    """Why an instance is not stored as it was. The accounting refuses any other difference."""

    UPDATED = auto()  # The plan shows it as an update.
    UPGRADED = auto()  # Its attributes were typed, which the plan shows as part of the upgrade.
    RETYPED = auto()  # The plan shows it as a move.
    DEPENDENCIES_RENAMED = auto()  # After a move. That goes without saying.
    TAINTED = auto()  # By a `taint` step, which asks for a replacement. It is an update too.


class Unproved(NamedTuple):
    """A step that found nothing to do, which a typo would explain as well as an earlier run."""

    problem: Diagnostic
    had_work_in: Callable[[State], bool]  # Whether an earlier content shows that it is no typo.


class Draft:
    def __init__(self, location: str, before: State) -> None:
        self.location = location
        self.is_encrypted = False
        self.outputs_that_may_change: frozenset[str] | None = None  # In a sync. None is all.
        self.is_written_by_a_binary = False  # Through `state push`, which stamps its own version.
        self.before = before
        self.state = before.copy()
        self.state.original = before.original or before
        self.start = before  # As the current playbook found it.
        # Both hold only the instances that moved: since `before`, and since `start`.
        self.origins: dict[InstanceAddress, Origin | ImportRequest | EarlierOrigin] = {}
        self.recent: dict[InstanceAddress, Origin] = {}
        self.removed: list[Origin] = []
        self.edits: dict[InstanceAddress, EditKind] = {}  # By the address that each has now.
        self.forgotten_deposed: list[tuple[Origin, str]] = []  # Each with its deposed key.
        self.typed_keys: set[str] = set()  # In the paths that steps name, and so no secrets.
        self.typed_secrets: list[str | None] = []  # Where steps are that spell one out.
        self.edited_outputs: set[str] = set()
        self.output_origins: dict[str, tuple[Draft, str]] = {}  # Of those that moved.
        self.requested: dict[InstanceAddress, ImportRequest] = {}
        self.moved_empty_resources: dict[ResourceAddress, ResourceAddress] = {}
        self.syncs_outputs = False
        self.upgraded = False
        self.downgraded_to: str | None = None
        self.downgraded_release: tuple[int, ...] = ()  # With as many parts as were given.
        self.is_restamped = False  # Its `terraform_version` was raised without an upgrade.
        self.configuration_source = ConfigurationSource()
        self.findings: list[Diagnostic] = []
        self.caveats: list[Diagnostic] = []  # Warnings that a real plan makes needless.
        self.risks: list[Diagnostic] = []
        self.unproved: list[Unproved] = []
        self.misses = 0  # How many patterns have matched nothing.

    @property
    def is_touched(self) -> bool:
        """Whether anything may differ, recorded or not."""
        old, new = self.before, self.state
        return (old.resources, old.fields, old.modules) != (new.resources, new.fields, new.modules)

    def note(self, message: str, where: str | None = None) -> None:
        self.findings.append(note(message, where=where))

    def warn(self, message: str, hint: str | None = None, where: str | None = None) -> None:
        self.findings.append(warning(message, hint, where))

    def risk(self, code: str, message: str, hint: str, where: str | None = None) -> None:
        """A danger that refuses the run, unless a real plan rules it out or the user takes it."""
        self.risks.append(Diagnostic(message, hint, where, code=code))

    def close(self) -> None:
        """Origins point back at drafts. Left to the collector, a fleet's states would pile up."""
        self.origins, self.recent, self.removed = {}, {}, []
        self.forgotten_deposed, self.output_origins = [], {}

    def begin_playbook(self) -> None:
        self.start, self.recent, self.moved_empty_resources = self.state.copy(), {}, {}

    def origin_of(self, address: InstanceAddress) -> Origin | None:
        """Where the object was before the run. None for one that the run brings in."""
        origin = self.origins.get(address, Origin(self, address))
        if isinstance(origin, EarlierOrigin):
            return None
        return origin if isinstance(origin, Origin) else origin.replaces

    def start_address(self, address: InstanceAddress) -> InstanceAddress:
        return self.recent[address].address if address in self.recent else address

    def add(self, address: InstanceAddress, earlier: State, matcher: Matcher) -> None:
        """Brings back the instance at an address that is free."""
        self.attach(address, earlier[address], earlier.resources[address.resource])
        self.origins[address] = EarlierOrigin(self, identities_by_key(earlier, address), matcher)

    def remove(self, addresses: list[InstanceAddress]) -> None:
        for address in addresses:
            origin = self.origins.pop(address, Origin(self, address))
            if isinstance(origin, Origin):
                self.removed.append(origin)
            self.recent.pop(address, None)
            self.detach(address)

    def update(
        self, address: InstanceAddress, new: Instance, edit: EditKind = EditKind.UPDATED
    ) -> None:
        """The one way for a step to change what is stored under an address."""
        self.state.edit(address.resource).instances[address.key] = new
        self.edits[address] = self.edits.get(address, edit) | edit

    def remove_deposed(self, address: InstanceAddress, keys: list[str]) -> None:
        """For an instance that keeps another object."""
        if origin := self.origin_of(address):
            self.forgotten_deposed += [(origin, key) for key in keys]
        self.update(address, without_deposed(self.state, self.state[address], keys))

    def set_outputs(self, outputs: Mapping[str, Mapping[str, object] | Raw | None]) -> None:
        """Sets root outputs as they are stored, with `value` and `type`. None removes one."""
        self.state.set_outputs(outputs)
        self.edited_outputs.update(outputs)

    def move(
        self, moves: Moves, destination: "Draft | None" = None, *, changes_types: bool = False
    ) -> None:
        into = destination or self
        pairs = {Origin(self, old): Origin(into, new) for old, new in moves.items()}
        move_together(pairs, changes_types=changes_types)

    def attach(self, address: InstanceAddress, instance: Instance, template: Resource) -> None:
        """`template` gives a new resource its provider and its other fields."""
        existing = self.state.resources.get(address.resource)
        if existing is None or not existing.instances:
            self.state.put(address.resource, Resource({}, template.provider, template.entry))
        self.state.edit(address.resource).instances[address.key] = replace(instance, moved=True)

    def detach(self, address: InstanceAddress) -> Instance:
        resource = self.state.edit(address.resource)
        instance = resource.instances.pop(address.key)
        self.edits.pop(address, None)
        if not resource.instances:
            del self.state.resources[address.resource]
        return instance

    def move_empty_parts(self, modules: Mapping[ModulePath, ModulePath | None]) -> None:
        """A module that left, or was removed (None), takes along what holds no objects:
        resources with `count = 0`, and format 3's module entries."""
        state = self.state
        empty = {
            address: (state.resources.pop(address), _moved(address.module, old, new))
            for old, new in modules.items()
            for address in state.beneath(old)
            if not state.resources[address].instances
        }
        for address, (resource, module) in empty.items():
            target = address._replace(module=module or ())
            if module is not None and target not in state.resources:
                state.put(target, Resource({}, resource.provider, resource.entry))
                self.moved_empty_resources[address] = target
        entries = [
            (_moved(path, old, new), state.modules.pop(path))
            for old, new in modules.items()
            for path in list(state.modules)
            if path[: len(old)] == old
        ]
        for path, fields in entries:
            if path:
                state.modules.setdefault(path, fields)


def _moved(path: ModulePath, old: ModulePath, new: ModulePath | None) -> ModulePath | None:
    return None if new is None else new + path[len(old) :]


def move_together(moves: Mapping[Origin, Origin], *, changes_types: bool = False) -> None:
    """All at once, so that shifts and swaps work. Changes nothing if it raises."""
    moves = check_moves(moves, changes_types=changes_types)
    edits = {new: old.draft.edits.get(old.address) for old, new in moves.items()}
    carried = [
        (
            source_draft.state.resources[address.resource],
            source_draft.origins.pop(address, Origin(source_draft, address)),
            source_draft.recent.pop(address, Origin(source_draft, address)),
            source_draft.detach(address),
        )
        for source_draft, address in moves
    ]
    for (destination, address), (template, origin, recent, instance) in zip(
        moves.values(), carried, strict=True
    ):
        destination.attach(address, instance, template)
        destination.origins[address], destination.recent[address] = origin, recent
    for (destination, address), edit in edits.items():
        if edit:
            destination.edits[address] = edit


def check_moves(
    moves: Mapping[Origin, Origin], *, changes_types: bool = False
) -> dict[Origin, Origin]:
    """Gives those that lead somewhere else."""
    real = {source: target for source, target in moves.items() if source != target}
    _check_targets(real, changes_types)
    _check_providers(real)
    return real


def _check_targets(moves: Mapping[Origin, Origin], changes_types: bool) -> None:
    problems = Problems()
    sources: defaultdict[Origin, list[InstanceAddress]] = defaultdict(list)
    for (source_draft, old), target in moves.items():
        destination, new = target
        sources[target].append(old)
        with problems:
            _check_same_mode(old, new)
            if not changes_types:
                _check_same_type(old, new)
            check_format_holds(destination.state, new)
        if destination.state.get(new) and target not in moves:
            there = "" if destination is source_draft else f" in {destination.location}"
            holder, taken = destination.origins.get(new), f"which already exists{there}"
            if isinstance(holder, Origin) and holder.draft is not destination:
                taken = f"where this run also puts an object of {holder.draft.location}"
            problems.add(
                f"cannot move {old} to {new}, {taken}",
                "Choose another address, or move or remove the existing instance first.",
            )
    for target, colliding in sources.items():
        if len(colliding) > 1:
            problems.add(
                f"{some(colliding)} would collide at {target.address}",
                "Give each a key of its own.",
            )
    problems.raise_any()


def _check_providers(moves: Mapping[Origin, Origin]) -> None:
    problems = Problems()
    providers: dict[tuple[Draft, ResourceAddress], object] = {}
    for source, (destination, (resource, _)) in moves.items():
        if isinstance(source.draft.origins.get(source.address), ImportRequest):
            continue  # Its provider is not known until it has been imported.
        if (destination, resource) not in providers:
            existing = destination.state.resources.get(resource, Resource({})).instances
            members = (Origin(destination, InstanceAddress(resource, key)) for key in existing)
            model = next((member for member in members if member not in moves), source)
            providers[destination, resource] = _provider_kind(model)
        if _provider_kind(source) != providers[destination, resource]:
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


def _check_same_mode(source: InstanceAddress, target: InstanceAddress) -> None:
    if source.resource.mode != target.resource.mode:
        raise StatekitError(
            f"cannot move {source.resource} to {target.resource}: only one is a data source",
            "Remove the old address; Terraform reads data sources afresh.",
        )


def _check_same_type(source: InstanceAddress, target: InstanceAddress) -> None:
    if source.resource.type != target.resource.type:
        raise StatekitError(
            f"cannot move {source.resource} to {target.resource}: a move never changes the type",
            "If the type was only renamed, use a `retype` step. If its attributes differ, use a "
            "`reimport` step, which lets the provider read the object afresh. If the provider "
            "supports this move, a `moved` block converts it, from Terraform 1.8 on.",
        )


def check_format_holds(state: State, address: InstanceAddress) -> None:
    module_keys = any(step.key is not None for step in address.resource.module)
    if state.format == 3 and (module_keys or isinstance(address.key, str)):
        what = "a module key" if module_keys else "a string key"
        raise StatekitError(
            f"format 3 cannot hold {what}, as in {address}",
            "Upgrade the state first: add an `upgrade` step, or run `statekit upgrade --to 0.12`.",
        )
