"""The order of a purge: search, ask, back up, delete, and search again to see what is left.

A kill at any point does no harm. No live state is written, and a snapshot is noted as deleted
before its file goes, so a second purge finds whatever the first one left.
"""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from statekit.address.paths import format_path, parse_path
from statekit.address.pattern import parse_instance
from statekit.commands.backup import back_up, require_a_lasting_store
from statekit.commands.purge.search import Copy, Findings, Live, Search
from statekit.commands.purge.secret import Hit, Secret
from statekit.diff.secrets import MASK
from statekit.errors import Diagnostic, PartlyDoneError, StatekitError, note, plural, some, warning
from statekit.locate.locator import location_to_print
from statekit.locate.targets import Among, Selection
from statekit.outcomes import for_each
from statekit.results import Listing, Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import RecordKind, RunOutcome
from statekit.write.context import Run
from statekit.write.known_locks import with_known_locks
from statekit.write.plaintext import key_of

MOST_COMMANDS = 10
_ROTATE = warning(
    "a purge does not make the secret safe again",
    "Rotate it. Anyone may have read it, and plans, logs, replicas and other stores may hold it.",
)
Tell = Callable[[Sequence[Diagnostic]], None]


def purge(run: Run, selection: Selection, secret: Secret | None, tell: Tell) -> Result:
    """With no secret, it takes the copies that are in clear."""
    services = run.services
    require_a_lasting_store(run.store)
    search = Search(services, services.targets(selection, run.notes, Among.EVER), secret)
    found = search.run()
    report = _Report(run, secret, found)
    if found.is_still_live:
        return report.refusal()
    doomed = [copy for copy in found.copies if not copy.why_it_stays]
    clean = [live for live in found.states if live.verdict.is_worth_keeping]
    for live in clean if doomed else ():
        key = None if live.verdict.summary.encrypted else key_of(live.target.backend)
        run.store.protector.check(key, allow_plaintext=run.options.allow_plaintext)
    preview = report.preview(doomed)
    if run.options.dry_run or not doomed:
        return preview
    services.ask(preview.states, preview.diagnostics)
    tell(preview.diagnostics)
    targets = [live.target for live in clean]
    backups = for_each(services.workers, targets, partial(back_up, run), "Backing up", run.notes)
    if backups.exit_code:
        problem = Diagnostic("nothing was deleted, because not every state could be backed up")
        return Result(backups.states, None, [*run.notes, problem], 1)
    return _delete_and_look_again(run, search, report, backups)


def _delete_and_look_again(run: Run, search: Search, report: "_Report", backups: Result) -> Result:
    refusals: dict[tuple[str, str], str] = {}
    for _ in range(2):  # Deleting a file of the store may leave a version of it.
        found = search.run()
        if found.is_still_live:
            return _Report(run, report.secret, found).refusal()
        doomed = [c for c in found.copies if not (c.why_it_stays or (c.owner, c.name) in refusals)]
        refusals |= _delete(run, found, doomed)
    return report.conclusion(search.run(), refusals, backups)


def _delete(run: Run, found: Findings, copies: Sequence[Copy]) -> dict[tuple[str, str], str]:
    """Gives the cause for each that could not be deleted."""

    def attempt(copy: Copy) -> str | None:
        try:
            if copy.delete:
                copy.delete()
            for each in copy.contents:
                kind = RecordKind.NEW_PURGED if each.was_written else RecordKind.OLD_PURGED
                run.store.annotate([each.event.name], kind)
        except StatekitError as error:
            return error.diagnostics[0].message
        return None

    causes = dict(zip(copies, run.services.workers.map(attempt, copies, "Deleting"), strict=True))
    try:
        found.pruner.delete_blobs(copy.blob for copy in copies if copy.blob)
    except StatekitError as error:
        causes |= {copy: error.diagnostics[0].message for copy in copies if copy.blob}
    return {(copy.owner, copy.name): cause for copy, cause in causes.items() if cause}


class _Report:
    def __init__(self, run: Run, secret: Secret | None, found: Findings) -> None:
        self.run, self.secret, self.found = run, secret, found
        self.what = "holds the secret" if secret else "is in clear"

    def refusal(self) -> Result:
        states = self._listings()
        for live in (live for live in self.found.states if live.verdict.hits):
            result = states[live.target.backend.location]
            result.status = "failed"
            result.findings.append(self._still_live(live))
        return self._result(states, [Diagnostic("nothing was deleted")], 1)

    def preview(self, doomed: Sequence[Copy]) -> Result:
        states, notes = self._listings(), []
        stays = self._add_what_stays(states, self.found, {})
        if doomed:
            notes.append(
                warning(f"deleting {plural(len(doomed), 'copy')} cannot be undone", _lost(doomed))
            )
        elif not stays:
            notes.append(note(f"nothing that was searched {self.what}", self._what_was_searched()))
        return self._result(states, notes, PartlyDoneError.exit_code if stays else 0)

    def conclusion(
        self, after: Findings, refusals: dict[tuple[str, str], str], backups: Result
    ) -> Result:
        states = self._listings()
        for state in backups.states:
            states[state.location].snapshot = state.snapshot
        stays = self._add_what_stays(states, after, refusals, must_be_gone=True)
        left = {(copy.owner, copy.name) for copy in after.copies}
        gone = [c for c in self.found.copies if c.verdict.hits and (c.owner, c.name) not in left]
        deleted = f"deleted {plural(len(gone), 'copy')}"
        done = Diagnostic(f"{deleted}, but not all is gone")
        if not stays:
            text = f"{deleted}, and a new search found nothing that {self.what}"
            done = note(text, self._what_was_searched())
        result = self._result(states, [done], PartlyDoneError.exit_code if stays else 0)
        result.run = self.run.id if backups.states else None
        return result

    def _what_was_searched(self) -> str:
        states = plural(len(self.found.states), "state")
        return f"It covered {states}, their kept versions, and the store {self.run.store.location}."

    def _listings(self) -> dict[str, StateResult]:
        rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for live in self.found.states:
            location = live.target.backend.location
            rows[location] += _rows(Copy(location, "the live state", live.verdict))
        for copy in self.found.copies:
            rows[copy.owner] += _rows(copy)
        return {place: Listing(place, details={"copies": found}) for place, found in rows.items()}

    def _add_what_stays(
        self,
        states: dict[str, StateResult],
        found: Findings,
        refusals: dict[tuple[str, str], str],
        *,
        must_be_gone: bool = False,
    ) -> bool:
        lives = (Copy(e.target.backend.location, "the live state", e.verdict) for e in found.states)
        groups: defaultdict[tuple[str, bool, str], list[str]] = defaultdict(list)
        for copy in (
            *(each for each in lives if each.verdict.doubt or each.verdict.hits),
            *found.copies,
        ):
            cause = copy.why_it_stays or refusals.get((copy.owner, copy.name))
            if cause := cause or ("it is still there" if must_be_gone else None):
                groups[copy.owner, bool(copy.verdict.hits), cause].append(copy.name)
        for (owner, is_sure, cause), names in groups.items():
            subject = f"what {self.what} remains in" if is_sure else "statekit could not search"
            result = states.setdefault(owner, StateResult(owner))
            result.status = "failed"
            result.findings.append(Diagnostic(f"{subject} {some(names)}: {cause}", code="remains"))
        return bool(groups)

    def _still_live(self, live: Live) -> Diagnostic:
        if not self.secret:
            hint = "Encrypt it first, or leave it out with --exclude."
            return Diagnostic("the live state is not encrypted", hint, code="still-live")
        store = ["--store", self.run.store.given] if self.run.store.given else []
        history = StateHistory.of(self.run.store, live.target.identity)
        backend = live.target.backend
        backend = backend if backend.folder else with_known_locks(backend, history)
        flags = ["--state", location_to_print(backend), *store]
        commands = [shlex.join([*_taking_out(hit), *flags]) for hit in live.verdict.hits]
        hint = "Rotate it and run `terraform apply`, which is usually all that it takes."
        if makers := dict.fromkeys(h.address for h in live.verdict.hits if _generates_it(h)):
            command = shlex.join(["terraform", "apply", *(f"-replace={each}" for each in makers)])
            hint = f"To rotate it, which also changes what uses it, run: {command}"
        hint += "\nOnce the code no longer uses it, these take it out of the state"
        hint += ":" if backend.can_lock else ". Add the state's lock to each location:"
        return Diagnostic(
            "the live state still holds the secret",
            "\n".join([hint, *list(dict.fromkeys(commands))[:MOST_COMMANDS]]),
            code="still-live",
        )

    def _result(self, states: dict[str, StateResult], notes: list[Diagnostic], code: int) -> Result:
        is_found = self.found.has_hits
        notes = [*self.run.notes, *notes, *[_ROTATE] * bool(self.secret and is_found)]
        for state in states.values():
            state.findings = [self._masked(each) for each in state.findings]
        return Result([*states.values()], None, [self._masked(each) for each in notes], code)

    def _masked(self, found: Diagnostic) -> Diagnostic:
        mask = self.secret.masked if self.secret else str
        return replace(found, message=mask(found.message), hint=found.hint and mask(found.hint))


def _generates_it(hit: Hit) -> bool:
    """Then its other attributes, such as a hash, give the secret away too."""
    address = hit.address or "output."
    if (
        address.startswith("output.")
        or MASK in address
        or (hit.attribute or "").startswith("keepers")
    ):
        return False
    return parse_instance(address).resource.type.startswith(("random_", "tls_private_key"))


def _taking_out(hit: Hit) -> list[str]:
    if hit.address is None or MASK in hit.address:
        return ["statekit", "edit"]
    if (
        hit.address.startswith("output.")
        or parse_instance(hit.address).resource.mode == "data"
        or _generates_it(hit)
    ):
        return ["statekit", "rm", hit.address]  # Terraform works these out afresh.
    if hit.attribute is None:
        return ["statekit", "edit", hit.address]
    path = parse_path(hit.attribute)
    path = path[:1] if path[1:2] == ("value",) else path  # It may be stored with its type.
    variables = "--var", f"address={hit.address}", "--var", f"attribute={format_path(path)}"
    return ["statekit", "apply", "unset-attribute", *variables, "--again"]


def _rows(copy: Copy) -> Iterator[dict[str, Any]]:
    for hit in copy.verdict.hits:
        where = {"place": copy.name, "time": copy.time, "serial": copy.verdict.summary.serial}
        yield where | hit._asdict() | {"stays": bool(copy.obstacle) or None}


def _lost(doomed: Sequence[Copy]) -> str:
    snapshots = (each.event for copy in doomed for each in copy.contents if not each.was_written)
    runs = [e.record.run for e in snapshots if e.outcome != RunOutcome.UNWRITTEN]
    serials = sorted({each for copy in doomed if (each := copy.verdict.summary.serial) is not None})
    targets = [*sorted(set(runs)), *(f"@{serial}" for serial in serials)]
    return f"`statekit rollback` will no longer reach {some(targets, 30) or 'them'}."
