"""What a write may forget when it replaces a state whole: a restore, a copy, a push or an edit."""

from collections import Counter, defaultdict

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic, StatekitError, note, plural, some, warning
from statekit.state.identity import (
    Identity,
    Tracked,
    is_by_attributes,
)
from statekit.state.matcher import Matcher
from statekit.transaction.balance import MOST_NAMED, STILL_EXIST, Balance, naming
from statekit.transaction.model import PlannedWrite, Pushed
from statekit.transaction.renamings import matcher_since
from statekit.transaction.stored_state import CurrentState, last_recorded

_UNREADABLE = "statekit cannot read this state whole, so it cannot tell what would be forgotten"


def judge_restore(
    live: CurrentState, planned: PlannedWrite, balance: Balance, total: Counter[Identity]
) -> None:
    """All that a restored content holds is an addition, but nothing that it lacks was named."""
    assert planned.restored is not None
    if live.is_unsupported:
        planned.objections.append(Diagnostic(_UNREADABLE, "`statekit validate` says why."))
    lost = _lost(live, balance, total)
    may_go = planned.restored.brought_in() if lost else Counter()
    taken_back, others = list[InstanceAddress](), list[InstanceAddress]()
    matcher = matcher_since(planned.restored.summary, live) if lost else Matcher()
    returning = Counter(matcher.name_today(each.identity) for each in balance.gained(total))
    for identity, address in lost:
        may_go[identity] -= 1
        returning[name := matcher.name(identity)] -= 1
        if returning[name] < 0:  # Otherwise it only gets its old identity back.
            (others if may_go[identity] < 0 else taken_back).append(address)
    if taken_back:
        text = f"this forgets what the run brought in: {some(taken_back, MOST_NAMED)}"
        planned.result.findings.append(naming(note(text), taken_back))
    if others and not live.readable_state:
        text = f"the restored content lacks {some(others, MOST_NAMED)}, which the state last held"
        hint = "`statekit history` shows its later runs and snapshots."
        planned.objections.append(naming(Diagnostic(text, hint), others))
    elif others:
        text = f"would forget {plural(len(others), 'live object')}: {some(others, MOST_NAMED)}"
        planned.objections.append(naming(Diagnostic(f"this {text}", STILL_EXIST), others))
    if live.history.latest.partners or planned.restored.partners:
        planned.brings_back = balance.gained(total)


def judge_push(
    live: CurrentState, planned: PlannedWrite, balance: Balance, total: Counter[Identity]
) -> None:
    """Only --forget names what the content lacks. --force does not."""
    assert planned.pushed is not None
    pushed, gained = planned.pushed, balance.gained(total)
    successors: defaultdict[InstanceAddress, list[Identity]] = defaultdict(list)
    held = {each.identity for each in live.objects()} if gained else set()
    for identity, address in (each for each in gained if each.identity not in held):
        successors[address].append(identity)
    planned.new_ids += [each for each in gained if each.identity in held]
    forgotten = []
    for identity, address in _lost(live, balance, total):
        fitting = (new for new in successors[address] if _may_become(identity, new, pushed))
        if successor := next(fitting, None):
            successors[address].remove(successor)
            planned.new_identities.append((identity, successor))
        else:
            forgotten.append(address)
    objections = [_UNREADABLE] if _may_hide_a_loss(live, planned, pushed) else []
    if forgotten:
        count = plural(len(forgotten), "live object")
        objections.append(f"this would forget {count}: {some(forgotten, MOST_NAMED)}")
    if objections and not pushed.may_forget:
        hint = f"{STILL_EXIST} If they are destroyed, or that is meant, pass --forget."
        raise StatekitError.of(naming(Diagnostic(text, hint), forgotten) for text in objections)
    planned.result.findings += [naming(warning(t, STILL_EXIST), forgotten) for t in objections]
    if live.history.latest.partners:
        planned.brings_back = gained


def _may_become(old: Identity, new: Identity, pushed: Pushed) -> bool:
    """An object with no ID changes its identity with every update. An ID changes only by hand."""
    if is_by_attributes(old):
        return pushed.was_edited or is_by_attributes(new)
    return pushed.was_edited and not is_by_attributes(new)


def _may_hide_a_loss(live: CurrentState, planned: PlannedWrite, pushed: Pushed) -> bool:
    """Whether objects may be missing that cannot be counted, because they cannot be read."""
    assert planned.new is not None
    if not live.data or live.sound_state:
        return False
    if live.readable_state:
        readable = sum(len(found.entries) for _, found in live.readable_state.instances())
        return live.stored_entries() > max(readable, planned.new.stored_entries())
    is_on_record = last_recorded(live.backend, live.history).exists
    return live.is_unsupported or not (is_on_record or pushed.was_edited)


def _lost(live: CurrentState, balance: Balance, total: Counter[Identity]) -> list[Tracked]:
    """What no state of the transaction gets. A missing or damaged one goes by its last record."""
    if live.readable_state:
        return balance.lost(total)
    recorded = Balance(last_recorded(live.backend, live.history), balance.new)
    counts = Counter(total)
    counts.subtract(balance.counts)
    counts.update(recorded.counts)
    return recorded.lost(counts)
