"""The order of a run's groups: which is planned after which, and which is written after which."""

from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from statekit.errors import Diagnostic, StatekitError, some, warning
from statekit.locate.readings import StateIndex
from statekit.ordering import without_cycles
from statekit.outcomes import Outcome, skipped
from statekit.results import StateResult
from statekit.services import Services
from statekit.verify.verifier import Prover
from statekit.write.context import Run
from statekit.write.plan import Plan
from statekit.write.proposal import Group

Graph = dict[int, set[int]]  # For the number of each group, those of the groups that go first.


class Fleet:
    """The groups of a run, and what they have to do with one another."""

    def __init__(self, services: Services, groups: Sequence[Group], prover: Prover) -> None:
        self.workers, self.groups, self.prover = services.workers, groups, prover
        self.backends = {b.identity: b for group in groups for b in group.backends}
        self.index = StateIndex(services.locator, self.backends.values())
        self.waves = [min(target.wave for target in group.targets) for group in groups]
        self._numbers = {b.identity: n for n, group in enumerate(groups) for b in group.backends}
        # What the units declare, and what the configurations are seen to read.
        self._declared = self._graph(
            [n for t in group.targets for n in t.needs] for group in groups
        )
        self.reads = self._graph(
            [name for b in group.backends for name in prover.sources_of(b)] for group in groups
        )
        self._refuse_a_declared_cycle()

    def plan_each(self, plan: Callable[[Group], Plan]) -> list[Plan]:
        """A group is planned after those whose new outputs its proof needs."""

        def attempt(group: Group) -> Plan:
            try:
                return plan(group)
            except StatekitError as error:
                return Plan.refused(group, error)

        return self.workers.map(attempt, self.groups, "Planning", without_cycles(self.reads)[0])

    def order_of_writing(self, plans: Sequence[Plan]) -> tuple[Graph, list[Diagnostic]]:
        """A state goes after those that it reads, unless the waves or the units say otherwise.
        Gives a warning for each cycle that had to be broken."""
        recorded = self._graph(
            [name for review in plan.reviews.values() for name in review.readings.sources]
            for plan in plans
        )
        preferred = {
            number: {
                source
                for source in recorded[number] | self.reads[number]
                if self.waves[source] <= self.waves[number] and not self._is_only_read(group)
            }
            for number, group in enumerate(self.groups)
        }
        order, cycles = without_cycles(preferred, self._declared)
        hint = "One of them is written before a state that it reads."
        texts = (f"these states read each other in a cycle: {self._chain(c)}" for c in cycles)
        return order, [warning(text, hint) for text in dict.fromkeys(texts)]

    def has_a_named_reader(self, number: int) -> bool:
        return any(b.identity in self.prover.named_readers for b in self.groups[number].backends)

    def name_of(self, number: int) -> str:
        return self.groups[number].backends[0].location

    def _is_only_read(self, group: Group) -> bool:
        return all(self.prover.is_only_a_reader(backend) for backend in group.backends)

    def _graph(self, identities: Iterable[Iterable[str]]) -> Graph:
        return {
            number: {self._numbers[name] for name in names if name in self._numbers} - {number}
            for number, names in enumerate(identities)
        }

    def _chain(self, numbers: Iterable[int]) -> str:
        return " -> ".join(map(self.name_of, numbers))

    def _refuse_a_declared_cycle(self) -> None:
        try:
            TopologicalSorter(self._declared).prepare()
        except CycleError as error:
            raise StatekitError(
                "states that exchange objects are written together, and that makes these depend on "
                f"each other in a cycle: {self._chain(error.args[1])}",
                "Run the move between states on its own first.",
            ) from None


class Schedule:
    """The progress of writing a fleet. A group that fails stops those that come after it: all of
    them, or with --keep-going only those that depend on it."""

    def __init__(self, run: Run, fleet: Fleet, plans: Sequence[Plan]) -> None:
        self._run, self._fleet, self._plans = run, fleet, plans
        self._order, warnings = fleet.order_of_writing(plans)
        run.notes.extend(warnings)
        self._outcomes = [plan.outcome() for plan in plans]
        # Those that failed, and those that are skipped because of a failure.
        self._stopped = {n for n, outcome in enumerate(self._outcomes) if outcome.exit_code}
        self._vetoes: dict[int, int] = {}  # For a group, the named reader of it that failed.
        for number in filter(fleet.has_a_named_reader, sorted(self._stopped)):
            self._hold_back(number, fleet.reads[number])
        for number in TopologicalSorter(self._order).static_order():
            self._skip_if_stopped(number)

    def results(self) -> list[StateResult]:
        return [state for outcome in self._outcomes for state in outcome.states]

    def states_to_write(self) -> set[str]:
        going = (plan for number, plan in enumerate(self._plans) if number not in self._stopped)
        return {identity for plan in going for identity in plan.states_written}

    def carry_out(self, write: Callable[[Plan], Outcome]) -> list[Outcome]:
        """Wave by wave, and within a wave several groups at a time."""

        def attempt(number: int) -> None:
            self._skip_if_stopped(number)
            if self._is_due(number):
                self._outcomes[number] = write(self._plans[number])
                if self._outcomes[number].exit_code:
                    self._stopped.add(number)

        for wave in sorted(set(self._fleet.waves)):
            members = [number for number, each in enumerate(self._fleet.waves) if each == wave]
            at = {number: position for position, number in enumerate(members)}
            order = {at[n]: [at[first] for first in self._order[n] if first in at] for n in members}
            self._run.services.workers.map(attempt, members, "Writing", order)
        return self._outcomes

    def _is_due(self, number: int) -> bool:
        return number not in self._stopped and self._plans[number].has_work

    def _hold_back(self, reader: int, sources: set[int]) -> None:
        for source in sources - self._vetoes.keys():
            self._vetoes[source] = reader
            self._hold_back(reader, self._fleet.reads[source])

    def _skip_if_stopped(self, number: int) -> None:
        hint = None
        if number in self._vetoes:
            reason = f"its reader {self._fleet.name_of(self._vetoes[number])} was not verified"
        elif failed := sorted(self._order[number] & self._stopped):
            reason = f"it depends on {some(map(self._fleet.name_of, failed))}"
        elif self._stopped and not self._run.options.keep_going:
            reason = "another state failed"
            hint = "--keep-going writes the states that can be written."
        else:
            return
        if self._is_due(number):
            targets = self._plans[number].group.targets
            self._outcomes[number] = skipped(targets, f"not written: {reason}", hint)
        self._stopped.add(number)
