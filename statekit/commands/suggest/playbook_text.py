"""The playbook for the pairs that were found, and what to tell the user about it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, field

from statekit.address.model import InstanceAddress
from statekit.commands.suggest import remarks
from statekit.commands.suggest.folding import Folder
from statekit.commands.suggest.rehearsal import Environment
from statekit.errors import Diagnostic, note, plural, some, warning
from statekit.playbook.writer import DraftStep, literal_address, write_playbook
from statekit.results import Result, StateResult
from statekit.state.model import State
from statekit.verify.matching import Matching
from statekit.verify.pairing import pair_other_types

_HEADER = "Suggested from a plan. Review it, then run `statekit plan FILE`."


class Suggestion(Struct):
    """What was found for one state."""

    location: str
    state: State
    found: Matching
    findings: list[Diagnostic] = field(default_factory=list)


def write_suggestions(
    suggestions: Sequence[Suggestion], new_states: set[str], last_steps: Sequence[DraftStep]
) -> Result:
    for each in suggestions:
        pair_other_types(each.found)
    environments = {
        Environment(each.location, each.state, each.found): each.found for each in suggestions
    }
    folder = Folder(list(environments), new_states)
    folder.fold()
    comments = [f"The states differ: {text}." for text in folder.differences]
    result = Result(
        diagnostics=[warning(text, "Suggest for each on its own.") for text in folder.differences]
    )
    for each in suggestions:
        prefix = f"{each.location}: " * (len(suggestions) > 1)
        comments += [prefix + text for text in remarks.unpaired_objects(each.found)]
        comments += [f"{prefix}Guess: {pair}." for pair in remarks.guesses(each.found)]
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
    steps = [*folder.steps, *_reimports(environments), *last_steps]
    result.details["playbook"] = write_playbook(
        "Follow the configuration", steps, [_HEADER], comments
    )
    return result


def _findings(found: Matching) -> Iterator[Diagnostic]:
    paired = len(found.moves) + len(found.reimports)
    yield note(f"paired {paired:,} of {plural(len(found.destroyed), 'object')} to be destroyed")
    if found.unpaired()[0]:
        yield warning("some would still be destroyed", "The comments at the end say why.")
    if guessed := remarks.guesses(found):
        yield warning(
            f"{plural(len(guessed), 'object')} had no argument to be told apart by, and went by "
            "index or by elimination",
            "A plan may not show a wrong pair, such as two passwords swapped. Check each line "
            "that begins with Guess.",
        )
    for text in remarks.contests(found):
        yield Diagnostic(text, "Declare it in one root only, and suggest again.")
    if unused := found.identities.keys() - {address.resource.type for address in found.destroyed}:
        yield warning(f"--identity names {some(sorted(unused))}, of which none is destroyed")


def _reimports(environments: Mapping[Environment, Matching]) -> Iterator[DraftStep]:
    wanted: dict[tuple[InstanceAddress, InstanceAddress], int] = Counter()
    for environment, found in environments.items():
        now_at = {origin.address: address for address, origin in environment.draft.recent.items()}
        for old, goal in found.reimports.items():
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
