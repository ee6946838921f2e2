"""From edited drafts to proposals: the last checks before anything may be written."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from statekit.diff.compare import Values, real_id
from statekit.diff.secrets import MASK, Secrets
from statekit.edit.accounting import account_for, changes_of
from statekit.edit.draft import Draft, ImportRequest
from statekit.edit.side_effects import warn_of_side_effects
from statekit.results import AttributeChange, StateResult
from statekit.state import codec
from statekit.state.encryption import Seal
from statekit.state.model import State
from statekit.state.text import encode
from statekit.transaction.model import Intent, PlannedWrite
from statekit.transaction.stored_state import StoredState


def propose(
    lives: Sequence[StoredState], drafts: Mapping[str, Draft], *, imports_pending: bool = False
) -> list[PlannedWrite]:
    """`drafts` is by identity."""
    group = list(drafts.values())
    seal = next((live.seal for live in lives if live.seal), None)
    proposals = {}
    for live in lives:
        proposal = proposals[live.backend.identity] = PlannedWrite.unchanged(live)
        if draft := drafts.get(live.backend.identity):
            proposal.result.changes = changes_of(draft, group, imports_pending=imports_pending)
            warn_of_side_effects(draft)
            proposal.result.findings += draft.findings
            if proposal.result.changes:
                _write(proposal, draft, group, live.seal if live.data else seal)
                proposal.intent = _intent(draft, drafts)
    return list(proposals.values())


def _write(proposal: PlannedWrite, draft: Draft, group: list[Draft], seal: Seal | None) -> None:
    state = draft.state
    state.serial = draft.before.serial + 1
    plain = codec.dump(state)
    after = codec.load(plain, state)
    account_for(draft, group, after)
    proposal.write(plain, state.serial, state.lineage, seal, after)


def _intent(draft: Draft, drafts: Mapping[str, Draft]) -> Intent:
    names = {each: identity for identity, each in drafts.items()}
    replaced = {
        origin.replaces
        for each in names
        for origin in each.origins.values()
        if isinstance(origin, ImportRequest)
    }
    removed = (origin for each in names for origin in each.removed if origin not in replaced)
    was_at = {address: draft.origin_of(address) for address in draft.rewritten}
    adds = []
    for address, origin in draft.origins.items():
        if isinstance(origin, ImportRequest) and origin.replaces:
            was_at[address] = origin.replaces
        elif isinstance(origin, ImportRequest):
            adds.append(address)
    return Intent(
        [origin.address for origin in removed if origin.draft is draft],
        adds,
        [
            (names[origin.draft], origin.address, address)
            for address, origin in was_at.items()
            if origin
        ],
    )


def show_ids(draft: Draft, result: StateResult, values: Values) -> None:
    """A playbook alters no attribute, so the value that helps a review is each object's ID."""
    if values is Values.HIDDEN:
        return
    secrets = Secrets.of(draft.before, draft.state)
    addresses = {str(a): a for state in (draft.before, draft.state) for a, _ in state.instances()}

    def shown(state: State, text: str | None) -> str | None:
        address = addresses[text or ""]
        request = draft.origins.get(address) if state is draft.state else None
        identifier = real_id(state, address)
        is_secret = secrets.is_revealed_by(identifier or "")
        if isinstance(request, ImportRequest):
            identifier, is_secret = request.id, request.is_secret
        if identifier is None:
            return None
        return MASK if is_secret and values is Values.MASKED else encode(identifier).decode()

    for number, change in enumerate(result.changes):
        before = after = None
        if change.action == "remove":
            before = shown(draft.before, change.address)
        elif change.action == "import":
            after = shown(draft.state, change.address)
        elif change.action == "move" and not change.to_state:
            before = after = shown(draft.state, change.target)
        if before or after:
            result.changes[number] = replace(
                change, attributes=(AttributeChange("id", before, after),)
            )
