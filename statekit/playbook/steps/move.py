"""`move`: instances, resources, modules or outputs to new addresses, here or in another state."""

from msgspec import Struct

from statekit.address.model import ModulePath, ModuleStep, format_module
from statekit.address.pattern import Match, Pattern
from statekit.errors import Problems, StatekitError, some
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.moves import (
    InstanceMoves,
    ModuleMoves,
    check_kinds,
    move_with_modules,
    moves_under,
    resource_moves,
)
from statekit.playbook.edit.outputs import move_outputs
from statekit.playbook.edit.providers import check_readable_in
from statekit.playbook.edit.selection import Filter
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template
from statekit.state.model import State
from statekit.state.objects import main_object


class Move(Struct, frozen=True):
    pairs: list[tuple[Pattern, Template | None]]  # None is the root module.
    filter: Filter
    into: str | None
    create: bool

    @classmethod
    def of(cls, spec: Spec) -> "Move":
        given = spec.fields.get("pairs") or {spec.fields["from"]: spec.fields["to"]}
        pairs = [(spec.wrap(old).pattern(), _target(spec, new)) for old, new in given.items()]
        for source, target in pairs:
            if target is None and source.resource:
                raise StatekitError(
                    f"cannot move {source} to root: it is not a module",
                    "Give its whole new address: TYPE.NAME.",
                )
            if shape := target and target.shape():
                check_kinds(source, shape)
        chosen = Filter.of(spec, takes_outputs=True)
        return cls(pairs, chosen, spec.text("into"), spec.flag("create"))

    def run(self, scope: Scope) -> None:
        draft = scope.draft
        destination = scope.destination(self.into) if self.into else draft
        moves: InstanceMoves = {}
        outputs: InstanceMoves = {}
        modules: ModuleMoves = {}
        problems = Problems()
        for source, target in self.pairs:
            with problems:
                if target and (matches := self.filter.select_outputs(draft.state, source)):
                    found, gathered = _output_moves(draft.state, target, matches), outputs
                else:
                    found = self._resolve(scope, destination, source, target, modules)
                    gathered = moves
                if twice := [address for address in found if address in gathered]:
                    problems.add(f"two pairs move {some(twice)}", "Name each source once.")
                gathered |= found
        problems.raise_any()
        if destination is not draft and (moves or outputs):
            _check_compatible(draft, destination, moves)
            _merge_equal_data_sources(scope, destination, moves)
        move_with_modules(draft, moves, modules, destination)
        if outputs:
            names = {old.resource.name: new.resource.name for old, new in outputs.items()}
            move_outputs(draft, names, destination)

    def _resolve(
        self,
        scope: Scope,
        destination: Draft,
        source: Pattern,
        target: Template | None,
        modules: ModuleMoves,
    ) -> InstanceMoves:
        state = scope.draft.state
        matches = self.filter.select(state, source)
        if not matches:
            shape = target.shape() if target else None
            self.filter.source_is_missing(scope, source, shape, destination)
            return {}
        if source.resource and target:
            moves = resource_moves(state, source, target, matches)
        else:
            found = _module_moves(state, source, target, matches)
            modules |= found
            moves = moves_under(matches, found)
        if destination is scope.draft and all(old == new for old, new in moves.items()):
            scope.already_applied(f"all that {source} matches is in its new place")
        return moves


def _target(spec: Spec, text: str) -> Template | None:
    template = spec.wrap(text)
    is_root = not template.reads_state and template.text().strip() == "root"
    return None if is_root else spec.target(text)


def _output_moves(state: State, target: Template, matches: list[Match]) -> InstanceMoves:
    moves: InstanceMoves = {}
    for match in matches:
        pattern = target.pattern(Subject.of(state, match))
        new = pattern.fill(match.captures)[1] if pattern.names_outputs else None
        if new is None:
            raise StatekitError(
                f"cannot move {match.address} to {pattern}: only one of them is an output",
                "A state holds only the outputs of the root module. Write output.NAME.",
            )
        moves[match.address] = new
    return moves


def _module_moves(
    state: State, source: Pattern, target: Template | None, matches: list[Match]
) -> ModuleMoves:
    moves: ModuleMoves = {}
    taken: dict[ModulePath, ModulePath] = {}
    problems = Problems()
    for old, match in {match.module: match for match in matches}.items():
        with problems:
            new = _new_module(state, source, target, match) if target else ()
            if taken.setdefault(new, old) != old:
                problems.add(
                    f"{format_module(taken[new])} and {format_module(old)} "
                    f"would collide at {format_module(new) or 'root'}",
                    "Name one instance of the module, or use a `rekey` step.",
                )
            moves[old] = new
    problems.raise_any()
    return moves


def _new_module(state: State, source: Pattern, target: Template, match: Match) -> ModulePath:
    old = match.module
    pattern = target.pattern(Subject(format_module(old), old[-1].key, match.captures, state, None))
    check_kinds(source, pattern)
    new = pattern.fill(match.captures)[0]
    if source.last_key is None and new[-1].key is None:
        return (*new[:-1], ModuleStep(new[-1].name, old[-1].key))
    return new


def _merge_equal_data_sources(scope: Scope, destination: Draft, moves: InstanceMoves) -> None:
    """Takes those out of the state and the moves that the destination has already."""
    ours, theirs = scope.draft.state, destination.state
    equal = [
        old
        for old, new in moves.items()
        if old.resource.mode == new.resource.mode == "data" and theirs.get(new)
        if (old.resource.type, ours.provider(old)) == (new.resource.type, theirs.provider(new))
        if main_object(ours, ours[old]).attributes == main_object(theirs, theirs[new]).attributes
    ]
    if equal:
        scope.draft.remove(equal)
        text = f"{destination.location} gets {some(equal)} only once, since the copies are equal"
        scope.draft.note(text, scope.where)
    for old in equal:
        del moves[old]


def _check_compatible(source_draft: Draft, destination: Draft, moves: InstanceMoves) -> None:
    if source_draft.state.format != destination.state.format:
        raise StatekitError(
            f"this state is in format {source_draft.state.format}, "
            f"and {destination.location} in format {destination.state.format}",
            "Both states must have the same format. Run `statekit upgrade` on the older one.",
        )
    check_readable_in(destination, source_draft.state, source_draft.location, moves)
