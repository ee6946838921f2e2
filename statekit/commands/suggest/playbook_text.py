"""The playbook for the pairs that were found, and what to tell the user about it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from msgspec import Struct, field

from statekit.address.model import InstanceAddress
from statekit.commands.suggest import remarks
from statekit.commands.suggest.blocks import blocks_for
from statekit.commands.suggest.folding import Folder
from statekit.commands.suggest.guesses import guesses, ties
from statekit.commands.suggest.inline_parts import imports_of_parts
from statekit.commands.suggest.rehearsal import Environment
from statekit.errors import Diagnostic, PartlyDoneError, note, plural, some, warning
from statekit.playbook.writer import DraftStep, literal_address, literal_text, write_playbook
from statekit.results import Result, StateResult
from statekit.state.model import State
from statekit.verify.matching import Matching
from statekit.verify.pairing import pair_other_types

_HEADER = "Suggested from a plan. Review it, then run `statekit plan FILE`."
MOST_CHOICES = 36  # For one tie.


class Suggestion(Struct):
    """What was found for one state."""

    location: str
    state: State
    found: Matching
    findings: list[Diagnostic] = field(default_factory=list)
    first_steps: Sequence[DraftStep] = ()  # `state` has had them.


def write_suggestions(
    suggestions: Sequence[Suggestion],
    new_states: set[str],
    last_steps: Sequence[DraftStep],
    *,
    as_hcl: bool,
) -> Result:
    for each in suggestions:
        for old in guesses(each.found):  # It becomes a tie of one with one.
            each.found.unpair(old)
        pair_other_types(each.found)
    environments = {
        Environment(each.location, each.state, each.found): each for each in suggestions
    }
    folder = Folder(list(environments), new_states)
    folder.fold()
    comments = [f"The states differ: {text}." for text in folder.differences]
    result = Result(
        diagnostics=[warning(text, "Suggest for each on its own.") for text in folder.differences]
    )
    choices: list[DraftStep] = []
    for environment, each in environments.items():
        prefix = f"{each.location}: " * (len(suggestions) > 1)
        comments += [prefix + text for text in remarks.unpaired_objects(each.found)]
        choices += _choices(environment, each.found, prefix, new_states)
        findings = [*_findings(each.found), *each.findings]
        errors = [found for found in findings if found.severity == "error"]
        comments += [
            f"Incomplete: {found.where or each.location}: {found.message.rstrip('.?')}."
            for found in errors
        ]
        result.states.append(
            StateResult(each.location, "failed" if errors else "ok", findings=findings)
        )
        result.exit_code |= bool(errors)
    if not result.exit_code and any(remarks.looks_like_a_missed_move(s.found) for s in suggestions):
        result.exit_code = PartlyDoneError.exit_code
    first, of_some = _shared([each.first_steps for each in suggestions])
    first += [DraftStep(s.kind, {**s.fields, "optional": True}, s.comments) for s in of_some]
    imports, of_some = _shared([imports_of_parts(each.found) for each in suggestions])
    choices += [DraftStep(s.kind, s.fields, ["This holds for only some states."]) for s in of_some]
    steps = [*first, *folder.steps, *_reimports(environments), *imports, *last_steps]
    updates = {repr(entry): entry for s in suggestions for entry in remarks.updates(s.found)}
    result.details["playbook"] = write_playbook(
        "Follow the configuration", steps, [_HEADER], comments, choices, list(updates.values())
    )
    if as_hcl:
        (only,) = suggestions
        result.details["blocks"], problems = blocks_for(only.state, steps, choices, comments)
        result.diagnostics += problems
        result.exit_code = 1 if problems else result.exit_code
    return result


def _shared(of_each: Sequence[Iterable[DraftStep]]) -> tuple[list[DraftStep], list[DraftStep]]:
    """The steps that every state needs, and those that only some do."""
    listed = [(repr(step.fields), step) for steps in of_each for step in steps]
    uses, steps = Counter(text for text, _ in listed), dict(listed)
    return (
        [step for text, step in steps.items() if uses[text] == len(of_each)],
        [step for text, step in steps.items() if uses[text] < len(of_each)],
    )


def _findings(found: Matching) -> Iterator[Diagnostic]:
    paired = len(found.moves) + len(found.reimports)
    yield note(f"paired {paired:,} of {plural(len(found.destroyed), 'object')} to be destroyed")
    if tied := [old for olds, _ in ties(found) for old in olds]:
        yield warning(
            f"nothing shows where {some(dict.fromkeys(tied))} should go",
            "A plan may not show a wrong pair, such as two passwords swapped. Choose among the "
            "moves that are written as comments.",
        )
    if set(found.unpaired()[0]).difference(tied):
        yield warning("some would still be destroyed", "The comments at the end say why.")
    for text in remarks.contests(found):
        yield Diagnostic(text, "Declare it in one root only, and suggest again.")
    if unused := found.identities.keys() - {address.resource.type for address in found.destroyed}:
        yield warning(f"--identity names {some(sorted(unused))}, of which none is destroyed")


def _present_addresses(environment: Environment) -> dict[InstanceAddress, InstanceAddress]:
    return {origin.address: address for address, origin in environment.draft.recent.items()}


def _choices(
    environment: Environment, found: Matching, prefix: str, new_states: set[str]
) -> Iterator[DraftStep]:
    now_at = _present_addresses(environment)
    for olds, goals in ties(found):
        comments = [f"{prefix}Choose at most one move for each object, and take away its #."]
        if len(olds) == len(goals) == 1:
            comments = [f"{prefix}Guess: if these are one object, take away the # of this move."]
        is_small = len(olds) * len(goals) <= MOST_CHOICES
        pairs = product(olds, goals) if is_small else zip(olds, goals, strict=False)
        for old, goal in pairs:
            fields: dict[str, object] = {
                "from": literal_address(now_at.get(old, old)),
                "to": literal_address(goal.address),
            }
            fields |= {"into": literal_text(goal.into)} if goal.into else {}
            fields |= {"create": True} if goal.into in new_states else {}
            yield DraftStep("move", fields, comments)
            comments = []


def _reimports(environments: Mapping[Environment, Suggestion]) -> Iterator[DraftStep]:
    wanted: dict[tuple[InstanceAddress, InstanceAddress], int] = Counter()
    for environment, suggestion in environments.items():
        now_at = _present_addresses(environment)
        for old, goal in suggestion.found.reimports.items():
            wanted[now_at.get(old, old), goal.address] += 1
    for (old, new), uses in wanted.items():
        fields = {
            "from": literal_address(old),
            "to": literal_address(new),
            "id": "{{ attributes.id }}",
        }
        optional = {"optional": True} if uses < len(environments) else {}
        comment = f"Only the type differs. Check that {new.resource.type} imports by this ID."
        yield DraftStep("reimport", {**fields, **optional}, [comment])
