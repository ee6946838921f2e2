"""Which playbooks are still to be run on a state, going by its history."""

from itertools import chain

from msgspec import Struct, field

from statekit.errors import Diagnostic, Problems, note
from statekit.playbook.model import BoundPlaybook
from statekit.store.records import InEffect
from statekit.store.store import Store


class Pending(Struct):
    playbooks: list[BoundPlaybook] = field(default_factory=list)
    # Why the history cannot show that a playbook has not been run, by the playbook's name.
    doubts: dict[str, str] = field(default_factory=dict)
    notes: list[Diagnostic] = field(default_factory=list)
    applied_in: list[str] = field(default_factory=list)  # The run of each one that is skipped.


def find_pending(
    playbooks: list[BoundPlaybook], in_effect: InEffect, store: Store, *, is_series: bool
) -> Pending:
    runs: dict[str, dict[str, str]] = {}  # By name, then by fingerprint.
    for each in in_effect.playbooks:
        runs.setdefault(each.name, {})[each.fingerprint] = each.run
    doubtful = {each.name for each in in_effect.doubtful}
    pending, problems = Pending(), Problems()
    for playbook in playbooks:
        name = playbook.name or ""
        versions = runs.get(name, {})
        known = chain([playbook.fingerprint], playbook.earlier_fingerprints() if versions else ())
        if run := next(filter(None, map(versions.get, known)), None):
            pending.applied_in.append(run)
            if not is_series:
                text = f"already applied: {name} ran on this state in run {run}"
                pending.notes.append(note(text, "--again runs it once more."))
            continue
        last = next(reversed(versions.values()), None)
        if last and is_series:
            problems.add(
                f"{name}, or a variable that it uses, changed after run {last} used it",
                "Restore it and put the change in a new file, or accept it with --mark-applied.",
            )
        elif last:
            pending.doubts[name] = f"a different {name} was applied in run {last}"
        elif name in doubtful:
            pending.doubts[name] = "a run that was abandoned may have left it applied"
        elif store.is_throwaway and name:
            pending.doubts[name] = "under CI the default store remembers no earlier job"
        pending.playbooks.append(playbook)
    problems.raise_any()
    if is_series and pending.applied_in:
        text = f"already applied: {len(pending.applied_in)} of {len(playbooks)} playbooks"
        pending.notes.append(note(text))
    return pending
