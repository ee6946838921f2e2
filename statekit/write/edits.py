"""From edited drafts to proposals, with every difference accounted for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from statekit.address.paths import format_path
from statekit.diff.compare import real_id
from statekit.diff.secrets import MASK, Secrets, Values
from statekit.playbook.edit.accounting import account_for, changes_of
from statekit.playbook.edit.cuts import report_outputs_left
from statekit.playbook.edit.draft import Draft, EarlierOrigin, EditKind, ImportRequest, Origin
from statekit.playbook.edit.side_effects import warn_of_side_effects
from statekit.results import AttributeChange, Change
from statekit.state import codec
from statekit.state.identity import identities_at, short_hash
from statekit.state.model import State
from statekit.state.text import encode
from statekit.store.records import Concealed
from statekit.store.stored_state import CurrentState
from statekit.write.proposal import Edit, HistoryEntry, Intent, Unchanged, new_content


def propose_edits(
    states: Sequence[CurrentState],
    drafts: Mapping[str, Draft],
    values: Values = Values.HIDDEN,
    *,
    imports_pending: bool = False,
) -> list[Edit | Unchanged]:
    """`drafts` is by the state's identity."""
    group = list(drafts.values())
    any_encryption = next((live.encryption for live in states if live.encryption), None)

    def propose(live: CurrentState, draft: Draft) -> Edit | Unchanged:
        changes = changes_of(draft, group, values, imports_pending=imports_pending)
        warn_of_side_effects(draft)
        report_outputs_left(draft, group)
        if not changes:
            if draft.is_touched:  # An edit that was not recorded must not pass for no change.
                _dump_and_account(draft, group)
            return Unchanged(old=live, draft=draft, findings=tuple(draft.findings))
        plain, after = _dump_and_account(draft, group)
        encryption = live.encryption if live.data else any_encryption
        return Edit(
            old=live,
            new=new_content(live, plain, after.serial, after.lineage, encryption, after),
            draft=draft,
            changes=_with_ids(draft, changes, values),
            findings=tuple(draft.findings),
            intent=_intent(draft, drafts),
            entry=HistoryEntry(concealed=list(_concealed(draft.state))),
        )

    return [
        propose(live, draft)
        if (draft := drafts.get(live.backend.identity))
        else Unchanged(old=live)
        for live in states
    ]


def _dump_and_account(draft: Draft, group: list[Draft]) -> tuple[bytes, State]:
    state = draft.state.copy()
    state.serial = draft.before.serial + 1
    plain = codec.dump(state)
    after = codec.load(plain, state)
    account_for(draft, group, after)
    return plain, after


def _concealed(state: State) -> Iterator[Concealed]:
    unedited = {address for address, resource in state.resources.items() if not resource.edited}
    for address, instance in state.instances(but=unedited):
        for path in instance.concealed:
            identity = "".join(map(short_hash, identities_at(state, address)[:1]))
            yield Concealed(str(address), identity, format_path(path))


def _intent(draft: Draft, drafts: Mapping[str, Draft]) -> Intent:
    names = {each: identity for identity, each in drafts.items()}
    replaced = {
        origin.replaces
        for each in names
        for origin in each.origins.values()
        if isinstance(origin, ImportRequest)
    }
    removed = (origin for each in names for origin in each.removed if origin not in replaced)
    rewritten = (a for a, edit in draft.edits.items() if edit != EditKind.DEPENDENCIES_RENAMED)
    was_at = {address: draft.origin_of(address) for address in rewritten}
    adds = []
    for address, origin in draft.origins.items():
        if isinstance(origin, ImportRequest) and origin.replaces:
            was_at[address] = origin.replaces
        elif not isinstance(origin, Origin):
            adds.append(address)
    forgets = dict.fromkeys(origin.address for origin in removed if origin.draft is draft)
    deposed = (pair for each in names for pair in each.forgotten_deposed)
    return Intent(
        forgets,
        [(o.address, key) for o, key in deposed if o.draft is draft and o.address not in forgets],
        adds,
        {a: origin for a, origin in draft.origins.items() if isinstance(origin, EarlierOrigin)},
        [
            (names[origin.draft], origin.address, address)
            for address, origin in was_at.items()
            if origin
        ],
    )


def _with_ids(draft: Draft, changes: list[Change], values: Values) -> list[Change]:
    """For a change that alters no attribute, the value that helps a review is the object's ID."""
    if values is Values.HIDDEN:
        return changes
    secrets = Secrets.of(draft.before, draft.state)
    addresses = {str(a): a for state in (draft.before, draft.state) for a, _ in state.instances()}

    def shown(state: State, text: str | None) -> str | None:
        if (address := addresses.get(text or "")) is None:
            return None  # It is an output.
        request = draft.origins.get(address) if state is draft.state else None
        identifier = real_id(state, address)
        is_secret = secrets.is_revealed_by(identifier or "")
        if isinstance(request, ImportRequest):
            identifier, is_secret = request.id, request.is_secret
        if identifier is None:
            return None
        return MASK if is_secret and values is Values.MASKED else encode(identifier).decode()

    def with_id(change: Change) -> Change:
        before = after = None
        match change.action:
            case "remove":
                before = shown(draft.before, change.address)
            case "import" | "add":
                after = shown(draft.state, change.address)
            case "move":
                before = after = None if change.to_state else shown(draft.state, change.target)
            case "update" | "replace_provider" | "upgrade" | "downgrade":
                pass
            case _:
                assert_never(change.action)
        if not (before or after):
            return change
        return replace(
            change, attributes=(AttributeChange("id", before, after), *change.attributes)
        )

    return list(map(with_id, changes))
