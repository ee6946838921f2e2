"""Computing a transaction's writes, and the checks that every one of them must pass."""

from collections.abc import Sequence
from dataclasses import replace

from statekit.diff.sizes import sizes_of_sources
from statekit.errors import StatekitError, with_advice
from statekit.transaction.conservation import check_conservation
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.partners import PartnerSearch
from statekit.transaction.readers import Readers
from statekit.transaction.stored_state import CurrentState


def plan_writes(
    transaction: Transaction, states: list[CurrentState], partners: PartnerSearch, readers: Readers
) -> list[PlannedWrite]:
    """Every command's writes come through here, in a dry run too."""
    writes = transaction.compute(states)
    try:
        check_conservation(states, writes)
        readers.take(states, writes)
        _measure_moves(states, writes)
    finally:
        for planned in writes:
            planned.release_states()
    for planned in writes:
        for found in partners.doubles(planned, states, writes):
            if found.severity == "error" or transaction.is_forced is not None:
                planned.objections.append(replace(found, severity="error"))
            else:
                planned.risk(replace(found, severity="error"))
        if transaction.is_forced:
            planned.result.findings += [replace(o, severity="warning") for o in planned.objections]
    if not transaction.is_forced:
        refuse_objections(transaction, writes)
    for planned in (each for each in writes if each.after and not each.result.verdict):
        planned.result.verdict = "not-verified"
        planned.result.unchecked = "This command runs no plan. `terraform plan` shows the result."
    return writes


def _measure_moves(states: list[CurrentState], writes: list[PlannedWrite]) -> None:
    by_identity = {live.backend.identity: live for live in states}
    for planned in (each for each in writes if each.result.changes):
        if before := by_identity[planned.backend.identity].sound_state:
            planned.result.sizes = sizes_of_sources(before, planned.result.changes)


def check_partners_again(
    transaction: Transaction,
    states: list[CurrentState],
    writes: list[PlannedWrite],
    partners: PartnerSearch,
) -> None:
    """They are not locked, and the user may have taken long to answer."""
    if not transaction.is_forced:
        for planned in writes:
            doubles = partners.doubles(planned, states, writes)
            planned.objections += [found for found in doubles if found.severity == "error"]
        refuse_objections(transaction, writes)


def refuse_objections(transaction: Transaction, writes: Sequence[PlannedWrite]) -> None:
    found = [
        replace(objection, where=planned.backend.location if len(writes) > 1 else None)
        for planned in writes
        for objection in planned.objections
    ]
    if found:
        way_out = "" if transaction.is_forced is None else " --force writes it anyway."
        raise StatekitError.of(with_advice(found, f"Nothing was written.{way_out}"))
