"""No state is written unless its old content can be kept, as safely as the state and for longer
than the run."""

import shlex
from collections.abc import Iterator, Sequence

from statekit.address.pattern import parse_instance
from statekit.backends.base import Backend
from statekit.errors import StatekitError
from statekit.locate.locator import location_to_print
from statekit.store.store import NAME_A_LASTING_STORE
from statekit.write.context import Run
from statekit.write.plan import Plan, PlannedWrite
from statekit.write.proposal import Group


def require_a_way_back(run: Run, group: Group, writes: Sequence[PlannedWrite]) -> None:
    for write in (write for write in writes if write.after and not run.is_only_a_plan):
        with group.naming(write.backend):
            run.store.protector.check(write.key, allow_plaintext=run.options.allow_plaintext)
            if run.store.is_throwaway and not _keeps_versions(write.backend):
                raise StatekitError(
                    "this could not be undone: the default store is lost when this CI job ends, "
                    "and the backend is not known to keep versions",
                    NAME_A_LASTING_STORE,
                    code="no-way-back",
                )


def _keeps_versions(backend: Backend) -> bool:
    return bool(backend.versions and backend.versions.are_enabled())


def undo_by_versions(run: Run, plan: Plan) -> Iterator[str]:
    """Commands that need no store. A state that gets objects back comes before one that loses
    them, which is the order of writing in reverse."""
    for write in reversed([write for write in plan.writes if write.after]):
        flags = ["--state", location_to_print(write.backend)]
        flags += ["--allow-unlocked"] * run.options.allow_unlocked
        if not write.before.size:
            added = (change.address or change.target or "" for change in write.changes)
            patterns = sorted(set(map(_all_of_its_kind, filter(None, added))))
            if patterns:
                yield shlex.join(["statekit", "rm", *patterns, *flags, "--no-verify"])
        elif write.before.serial is not None:
            # With no record of the run, its undo looks like a loss or a doubling of objects.
            actions = {change.action for change in write.changes}
            is_left = "remove" in actions or any(change.to_state for change in write.changes)
            if is_left or write.transfer.renaming or "import" in actions:
                flags.append("--force")
            elif write.transfer.sources or "add" in actions:
                flags.append("--forget")
            if write.after and write.after.lineage != write.before.lineage:
                flags.append("--other-lineage")
            yield shlex.join(["statekit", "rollback", f"@{write.before.serial}", *flags])


def _all_of_its_kind(address: str) -> str:
    if address.startswith("output."):
        return "output.*"
    return "**.data.*.*" if parse_instance(address).resource.mode == "data" else "**.*.*"
