"""A run's states as they would be after it, for the plans of the configurations that read them."""

from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from statekit.backends.base import Backend
from statekit.errors import Diagnostic, StatekitError
from statekit.locate.readings import StateIndex, state_read_by
from statekit.locate.targets import Target
from statekit.services import Services
from statekit.state.codec import new_state
from statekit.state.encryption import Encryption
from statekit.state.model import State
from statekit.state.objects import outputs_of
from statekit.state.text import Fields
from statekit.store.stored_state import StoredState, to_stored
from statekit.terraform.binary import BinaryError
from statekit.terraform.plan import TerraformPlan
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.verify.sources import Sources, find_sources

MOST_PLANS = 3


@dataclass(frozen=True)
class Candidate:
    """Only the outputs are kept, so that a fleet's states do not pile up."""

    state: State = field(repr=False)
    old_values: dict[str, Any] | None = field(repr=False)  # None for a state that is new.
    encryption: Encryption | None
    is_changed: bool
    is_settled: bool  # Otherwise outputs may be missing or stale, until other plans have run.

    @cached_property
    def content(self) -> bytes:
        return to_stored(self.state, self.encryption)


@dataclass(frozen=True)
class PlainReading:
    """A `terraform_remote_state` that a plan took from the real backend."""

    reader: Backend
    address: str
    matched: Backend | None  # Among the run's states.
    named: Backend | None  # None for a backend that only Terraform itself can reach.
    outputs: Any = field(repr=False)

    def got_outputs_of(self, source: Backend, values: dict[str, Any] | None) -> bool:
        """A state may be spelt in a way that statekit does not match, so its outputs count too."""
        if self.matched or source.identity == self.reader.identity:
            return self.matched is source and source.identity != self.reader.identity
        names = {each.kind.name_at_any_host(each) for each in (self.named, source) if each}
        if not values or len(names) > 1:
            return False
        return values.items() <= (self.outputs or {}).items()  # `defaults` may add more.


class Candidates:
    def __init__(self, services: Services, backends: Iterable[Backend]) -> None:
        self.services, self.index = services, StateIndex(services.locator, backends)
        self._sources: dict[str, Sources] = {}
        self._begun: set[str] = set()
        self._published: dict[str, Candidate] = {}
        self._unmatched: dict[str, list[PlainReading]] = {}  # Of each reader's latest plan.

    def find_sources(self, roots: Sequence[tuple[Target, TerraformOptions]]) -> None:
        def find(root: tuple[Target, TerraformOptions]) -> None:
            backend = root[0].backend
            if self.index.by_identity.keys() - {backend.identity}:
                # What is wrong with it is told when it is planned, beside the other states.
                with (
                    suppress(StatekitError),
                    ScratchWorkspace(self.services, backend, root[1]) as scratch,
                ):
                    self._sources[backend.identity] = find_sources(scratch, self.index)

        self.services.workers.map(find, roots, "Looking for readers")

    def begin_proof(self, backend: Backend) -> int:
        """Gives the number of the run's states whose proof has not begun."""
        self._begun.add(backend.identity)
        return len(self.index.by_identity.keys() - self._begun)

    def sources_of(self, backend: Backend) -> set[str]:
        """The identities of the run's other states that its configuration reads."""
        return self._sources.get(backend.identity, Sources()).identities - {backend.identity}

    def publish(
        self, live: StoredState, like: State, outputs: Fields, *, is_settled: bool = True
    ) -> None:
        state = new_state(like, like.lineage)
        state.set_outputs(outputs)
        old = outputs_of(live.state) if live.sound_state else None
        values = None if old is None else {name: each.get("value") for name, each in old.items()}
        self._published[live.backend.identity] = Candidate(
            state, values, live.encryption, old != outputs_of(state), is_settled
        )

    def changed_sources(self, backend: Backend) -> dict[str, Candidate]:
        """Those that its plan must not take from their backends."""
        found = self.published_sources(backend).items()
        return {name: each for name, each in found if each.is_changed or not each.is_settled}

    def published_sources(self, backend: Backend) -> dict[str, Candidate]:
        names = sorted(self.sources_of(backend))
        return {name: found for name in names if (found := self._published.get(name))}

    def plan(
        self, scratch: ScratchWorkspace, content: bytes, objects: Set[str] | None = None
    ) -> TerraformPlan:
        """Of that content, with each of the run's states as its candidate. `objects` is as for
        `Mirror.plan`."""
        backend = scratch.backend
        if not self.index.by_identity.keys() - {backend.identity}:
            scratch.mirror.load(content)
            return scratch.mirror.plan(objects)
        sources = self._sources.get(backend.identity) or find_sources(scratch, self.index)
        self._sources[backend.identity] = sources
        scratch.mirror.load(content)
        for _ in range(MOST_PLANS):
            self._require_planned(backend)
            plan = self._plan_redirected(scratch, sources, objects)
            found = (
                (r, self.index.find(r, scratch.mirror.working_folder)) for _, r, _ in plan.readings
            )
            late = {r: b for r, b in found if b and r not in sources.readings}
            sources.readings |= late
            if self.changed_sources(backend).keys().isdisjoint(b.identity for b in late.values()):
                break
        self._require_planned(backend)
        if stale := [*self._stale_readings(scratch, plan), *self._stale_units(scratch, sources)]:
            raise StatekitError.of(stale)
        return plan

    def plan_as_it_is(self, scratch: ScratchWorkspace, content: bytes | None) -> TerraformPlan:
        """Of that content, with every other state as its backend has it."""
        scratch.mirror.offer_dependencies({})
        scratch.mirror.redirect({})
        scratch.mirror.load(content)
        return scratch.mirror.plan()

    def withdraw(self, backend: Backend) -> None:
        """For a state whose own run failed, so that no reader is verified against it."""
        self._published.pop(backend.identity, None)

    def _require_planned(self, backend: Backend) -> None:
        for name in self.sources_of(backend) - self._published.keys():
            if (source := self.index.by_identity[name]).exists():
                raise StatekitError(
                    f"not verified: it reads {source.location}, which could not be planned first",
                    "Correct what is wrong there, or run the command on that state alone.",
                )

    def _plan_redirected(
        self, scratch: ScratchWorkspace, sources: Sources, objects: Set[str] | None
    ) -> TerraformPlan:
        changed, mirror = self.changed_sources(scratch.backend), scratch.mirror
        read = {
            r: changed[b.identity] for r, b in sources.readings.items() if b.identity in changed
        }
        units = sources.units | sources.further_units
        mirror.offer_dependencies(
            {
                self.services.locator.unit(folder): changed[backend.identity].state.stored_outputs()
                for folder, backend in units.items()
                if backend.identity in changed
            }
        )
        mirror.redirect({reading: each.content for reading, each in read.items()})
        try:
            return mirror.plan(objects)
        except BinaryError:
            if all(each.is_settled for each in read.values()):
                raise
        # It may lack an output that is not known yet. Then all of that state's count as unknown.
        mirror.redirect({r: each.content if each.is_settled else None for r, each in read.items()})
        return mirror.plan()

    def _stale_readings(
        self, scratch: ScratchWorkspace, plan: TerraformPlan
    ) -> Iterable[Diagnostic]:
        folder, reader = scratch.mirror.working_folder, scratch.backend
        readings = [
            PlainReading(reader, address, self.index.find(r, folder), state_read_by(r, folder), got)
            for address, r, got in plan.readings
            if not scratch.mirror.is_redirected(r)
        ]
        # Before the check, so that a state which is published meanwhile finds them itself.
        self._unmatched[reader.identity] = [each for each in readings if not each.matched]
        for name in list(self._published):
            yield from self._stale_among(readings, self.index.by_identity[name])

    def require_no_stale_reader(self, source: Backend) -> None:
        """A reader that was not matched to this state may have been planned before it."""
        readings = [each for found in list(self._unmatched.values()) for each in found]
        if stale := list(self._stale_among(readings, source)):
            raise StatekitError.of(stale)

    def _stale_among(self, readings: list[PlainReading], source: Backend) -> Iterable[Diagnostic]:
        candidate = self._published.get(source.identity)
        if candidate is None or not candidate.is_changed:
            return
        for each in readings:
            if each.got_outputs_of(source, candidate.old_values):
                yield Diagnostic(
                    f"not verified: {each.address} read the old outputs of {source.location}",
                    "statekit could not give it the new ones. Spell the state's address and "
                    "endpoint as its own backend block does, and run `terraform init` again.",
                    each.reader.location,
                )

    def _stale_units(self, scratch: ScratchWorkspace, sources: Sources) -> Iterable[Diagnostic]:
        changed, served = (
            self.changed_sources(scratch.backend),
            scratch.mirror.served_dependencies(),
        )
        for folder, backend in sources.units.items():
            if backend.identity in changed and folder not in served:
                yield Diagnostic(
                    f"not verified: Terragrunt did not take the new outputs of {folder}",
                    "Look for a wrapper or an engine that runs the binary in its own way.",
                )
