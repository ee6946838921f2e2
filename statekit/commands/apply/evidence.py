"""What the earlier contents of a state show about a run."""

import shlex
from collections.abc import Iterator

from statekit.address.model import InstanceAddress
from statekit.errors import StatekitError, some
from statekit.playbook.edit.draft import Draft
from statekit.state.identity import tracked
from statekit.state.model import State
from statekit.state.objects import main_object
from statekit.store.stored_state import CurrentState, StoredState
from statekit.store.timeline import Timeline
from statekit.write.resuming import is_partly_done


def settle_unproved_steps(draft: Draft, live: CurrentState) -> None:
    """A step that found no work was applied before if an earlier content had that work."""

    def contents() -> Iterator[tuple[str, State]]:
        yield "the state had it before this run", draft.before
        for source, state in Timeline(live.backend, live.history).earlier_states(live):
            yield f"{source} had it", state

    for evidence, state in contents() if draft.unproved else ():
        for step in [step for step in draft.unproved if step.had_work_in(state)]:
            draft.unproved.remove(step)
            draft.note(
                f"already applied: {step.problem.message}, and {evidence}", step.problem.where
            )
        if not draft.unproved:
            return


def settle_unproved_command(draft: Draft, live: CurrentState, batch: str) -> None:
    """A one-step command must find its source, unless it finishes a partly done run on the same
    states, which made that very change to this one."""
    history = live.history
    event = history.commit_of(live.in_effect.newest_run) if draft.unproved else None
    if event and event.record.batch == batch and is_partly_done(history.store, event.record):
        found = (
            None if event.is_pruned else history.store.blobs.read(event.write.before.sha256 or "")
        )
        state = StoredState(live.backend, found).sound_state
        if state and all(step.had_work_in(state) for step in draft.unproved):
            draft.note(f"already applied: run {event.record.run} made this change")
            draft.unproved.clear()
    if draft.unproved:
        raise StatekitError.of(step.problem for step in draft.unproved)


def check_schemas_after_a_downgrade(draft: Draft, live: CurrentState) -> None:
    """A provider cannot read what a newer one has rewritten. The last content that the earlier
    release wrote shows which schema versions its providers knew."""
    target = draft.downgraded_release
    if draft.before.writer[: len(target)] <= target:
        return
    past = Timeline(live.backend, live.history).earlier_states(live)
    fitting = ((source, state) for source, state in past if state.writer[: len(target)] <= target)
    source, earlier = max(fitting, key=lambda found: found[1].serial, default=("", None))
    if earlier is None:
        return
    known = {a.resource.type: _version(earlier, a) for _, a in tracked(earlier)}
    raised = [
        address
        for _, address in tracked(draft.state)
        if _version(draft.state, address) > known.get(address.resource.type, float("inf"))
    ]
    if raised:
        hint = "Keep that provider if the earlier release can run it."
        if restorable := [str(a) for a in raised if earlier.get(a)]:
            command = shlex.join(["statekit", "restore", *restorable, "--from", source])
            hint += f"\nOr bring back their earlier form first: {command}"
        draft.risk(
            "schema-too-new",
            f"a newer provider has raised the schema version of {some(raised)}, so the provider "
            f"that Terraform {earlier.terraform_version} used cannot read that",
            hint,
        )


def _version(state: State, address: InstanceAddress) -> int:
    return main_object(state, state[address]).schema_version
