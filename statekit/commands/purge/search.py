"""Finding the copies to delete: in what each backend kept, and in the store."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.keys import OPENTOFU
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.readonly import ReadOnly
from statekit.commands.purge.secret import Hit, Secret
from statekit.errors import StatekitError, located, some
from statekit.locate.targets import Target
from statekit.services import Services
from statekit.store.blobs import BlobName
from statekit.store.history import StateHistory
from statekit.store.records import RunOutcome, StateSummary, state_key
from statekit.store.retention import Pruner
from statekit.store.store import sha256
from statekit.store.stored_state import StoredState, require_known
from statekit.store.timeline import StoredTimeline
from statekit.store.timeline.recorded import RecordedContent, recorded_contents
from statekit.write.plaintext import key_of

_NOT_WRITTEN = RunOutcome.UNWRITTEN, RunOutcome.ABANDONED
_LAST_GOOD = "it is the last good copy of a state that is missing, damaged or unreadable"


class Verdict(Struct, frozen=True):
    """On one content."""

    hits: Sequence[Hit] = ()
    doubt: str | None = None  # Why it could not be searched.
    summary: StateSummary = StateSummary()
    is_good: bool = False

    @property
    def is_worth_keeping(self) -> bool:
        return self.is_good and not self.summary.blank


class Copy(Struct, frozen=True, eq=False):
    """One that must go, or of which that cannot be ruled out."""

    owner: str  # The location of its state, or of the store.
    name: str
    verdict: Verdict
    time: str | None = None
    obstacle: str | None = None  # Why it must stay.
    delete: Callable[[], object] | None = None
    blob: BlobName | None = None  # The pruner deletes these, after it has noted `contents` as gone.
    contents: Sequence[RecordedContent] = ()

    @property
    def why_it_stays(self) -> str | None:
        return self.obstacle if self.verdict.hits else self.verdict.doubt


class Live(Struct, frozen=True):
    target: Target
    verdict: Verdict
    exists: bool
    is_encrypted_by_opentofu: bool
    last_good: StateSummary | None = None  # In the store, if the state needs it.

    def needs(self, copy: StateSummary) -> bool:
        """Whether it is lost, so that the newest good copy is all that there is. A blank one may be
        what `terraform init` has put in its place."""
        own = self.verdict.summary
        return not self.verdict.is_good or bool(own.blank and own.lineage != copy.lineage)


class Findings(Struct, frozen=True):
    pruner: Pruner
    states: list[Live]
    copies: list[Copy] = field(default_factory=list)

    @property
    def is_still_live(self) -> bool:
        return any(live.verdict.hits for live in self.states)

    @property
    def has_hits(self) -> bool:
        return self.is_still_live or any(copy.verdict.hits for copy in self.copies)


class Search:
    """With no secret, it looks for copies in clear. What cannot change is read only once."""

    def __init__(
        self, services: Services, targets: Sequence[Target], secret: Secret | None
    ) -> None:
        self._services, self._targets, self._secret = services, targets, secret
        self._blobs, self._nowhere = services.store.blobs, ReadOnly(services.store.location, bytes)
        self._verdicts: dict[Hashable, Verdict] = {}

    def run(self) -> Findings:
        workers = self._services.workers
        states = workers.map(self._live, self._targets, "Searching the states")
        found = Findings(Pruner(self._services.store, workers), states)
        for copies in workers.map(self._in_backend, states, "Searching their versions"):
            found.copies.extend(copies)
        found.copies.extend(self._in_store(found))
        return found

    def _live(self, target: Target) -> Live:
        backend, history = target.backend, StateHistory.of(self._services.store, target.identity)
        with located(backend.location):
            backend.reference()  # A snapshot or an earlier version is no state to purge.
            live = StoredState.read(backend)
            if not (target.is_discovered or live.exists or any(backend.old_copies())):
                require_known(backend, history.names)
        key = key_of(backend)
        by_opentofu = bool(live.summary.encrypted) or key == OPENTOFU
        verdict = self._judge(backend, Content(live.data or b"", bool(key)))
        found = Live(target, verdict, live.exists, by_opentofu)
        if verdict.is_good and not verdict.summary.blank:
            return found
        with suppress(StatekitError):  # One that cannot be read is never deleted.
            for each in StoredTimeline(history).restorable(backend):
                if self._judge(backend, Content(each.content.data or b"")).is_worth_keeping:
                    summary = each.recorded.summary
                    return replace(found, last_good=summary if found.needs(summary) else None)
        return found

    def _judge(self, backend: Backend, content: Content | None) -> Verdict:
        if content is None or not content.data:
            return Verdict()
        stored, secret = StoredState(backend, content.data), self._secret
        verdict = Verdict(summary=stored.summary, is_good=not stored.damage)
        if secret is None:
            is_cut_envelope = b'"encrypted_data"' in content.data and not stored.readable_state
            is_clear = not (content.has_a_key or stored.summary.encrypted or is_cut_envelope)
            return replace(verdict, hits=[Hit()] * is_clear)
        if stored.is_undecrypted:
            doubt = "OpenTofu encrypted it, and STATEKIT_PASSPHRASE is not set, or does not open it"
            return replace(verdict, doubt=doubt, is_good=False)
        if not secret.is_in_file(stored.plain):
            return verdict
        return replace(verdict, hits=secret.places_in(stored.readable_state))

    def _verdict(self, key: Hashable, judge: Callable[[], Verdict]) -> Verdict:
        """`key` is None for a file that may change."""
        try:
            verdict = (self._verdicts.get(key) if key else None) or judge()
        except StatekitError as error:
            return Verdict(doubt=error.diagnostics[0].message)
        self._verdicts[key] = verdict
        return verdict

    def _in_backend(self, live: Live) -> list[Copy]:
        backend, copies, listed = live.target.backend, [], list[OldCopy]()
        try:
            listed.extend(backend.old_copies())
        except StatekitError as error:
            copies.append(
                Copy(
                    backend.location,
                    "its old versions",
                    Verdict(doubt=error.diagnostics[0].message),
                )
            )

        def judge(old: OldCopy) -> Verdict:
            content = old.read()
            if content and live.is_encrypted_by_opentofu:  # Then a bucket's key is not enough.
                content = Content(content.data)
            return self._judge(backend, content)

        is_newest_good = True
        for old in listed:
            key = (backend.identity, old.version, old.time) if old.time and old.version else None
            verdict, obstacle = self._verdict(key, partial(judge, old)), None
            if is_newest_good and verdict.is_worth_keeping:
                is_newest_good = False
                if live.needs(verdict.summary) and not _is_as_new(live.last_good, verdict.summary):
                    obstacle = _LAST_GOOD
            if verdict.hits or verdict.doubt:
                name = f"version {old.version}" if old.version else old.name
                copies.append(Copy(backend.location, name, verdict, old.time, obstacle, old.delete))
        return copies

    def _in_store(self, found: Findings) -> Iterator[Copy]:
        named = {state_key(each.target.identity): each for each in found.states}
        contents: defaultdict[str | None, list[RecordedContent]] = defaultdict(list)
        for each in recorded_contents(reversed(found.pruner.events)):
            contents[each.summary.sha256] += [] if each.is_pruned else [each]
        for event in found.pruner.events:  # The store also has what a run only meant to write.
            if event.outcome in _NOT_WRITTEN and not event.is_result_pruned:
                contents[event.result.sha256].append(RecordedContent(event.result, event, True))
        names = self._blobs.names()
        verdicts = self._services.workers.map(self._of_blob, names, "Searching the store")
        sound = {n.digest for n, v in zip(names, verdicts, strict=True) if not (v.hits or v.doubt)}
        for name, verdict in zip(names, verdicts, strict=True):
            own = contents[name.digest]
            owners = [named[e.event.name.state] for e in own if e.event.name.state in named]
            if not self._concerns(found, verdict, has_owners=bool(own), is_named=bool(owners)):
                continue
            places = [live.target.backend.location for live in owners]
            places += [each.event.write.state.location for each in own] + [self._nowhere.location]
            copy = Copy(places[0], some(sorted(e.name for e in own), 1) or str(name), verdict)
            copy = replace(copy, time=own[0].event.record.time if own else None)
            if name.digest in sound:  # The same content stays, encrypted.
                yield replace(copy, delete=partial(self._blobs.delete, name))
            else:
                obstacle = _obstacle(found, name, own, named)
                yield replace(copy, obstacle=obstacle, blob=name, contents=own)
        # A record still leads to these, and an old version of the file is all that is left.
        lost = {
            digest
            for digest in contents.keys() - {name.digest for name in names}
            for each in contents[digest]
            if (live := named.get(each.event.name.state)) and live.needs(each.summary)
            if not _is_as_new(live.last_good, each.summary)
        }
        yield from self._old_blobs(found, lost)
        yield from self._records(found)

    def _of_blob(self, name: BlobName) -> Verdict:
        # Storing one again may put it under a service's key, though its content stays.
        key = name if self._secret or name.key_id else None
        return self._verdict(key, lambda: self._judge_blob(name, self._blobs.as_stored(name)))

    def _judge_blob(self, name: BlobName, stored: Content | None) -> Verdict:
        if stored is None:
            return Verdict()
        data = self._blobs.opened(name, stored.data)
        verdict = self._judge(self._nowhere, Content(data, stored.has_a_key or bool(name.key_id)))
        if sha256(data) != name.digest:
            return replace(
                verdict, is_good=False, doubt="it is damaged, and was searched only in part"
            )
        return verdict

    def _concerns(
        self, found: Findings, verdict: Verdict, *, has_owners: bool, is_named: bool
    ) -> bool:
        """A secret is reported wherever it is. A clear copy matters only for the named states."""
        if self._secret:
            return bool(verdict.hits or (verdict.doubt and (is_named or not has_owners)))
        lineages = {each.verdict.summary.lineage for each in found.states} - {None}
        return bool(verdict.hits) and (
            is_named or (not has_owners and verdict.summary.lineage in lineages)
        )

    def _old_blobs(self, found: Findings, lost: Container[str | None]) -> Iterator[Copy]:
        def judge(old: OldCopy) -> Verdict:
            if name := BlobName.parse(old.name):
                return self._verdict(
                    (name, old.version), lambda: self._judge_blob(name, old.read())
                )
            return self._verdict(None, lambda: self._judge_draft(old))

        place = self._nowhere.location
        try:
            listed = self._blobs.old_copies()
        except StatekitError as error:
            yield Copy(
                place, "the old versions of its files", Verdict(doubt=error.diagnostics[0].message)
            )
            return
        for old, verdict in zip(
            listed, self._services.workers.map(judge, listed, "Searching"), strict=True
        ):
            if self._concerns(found, verdict, has_owners=False, is_named=False) or verdict.doubt:
                name = f"version {old.version} of {old.name}" if old.version else old.name
                obstacle = (
                    _LAST_GOOD if verdict.is_good and verdict.summary.sha256 in lost else None
                )
                yield Copy(place, name, verdict, old.time, obstacle, old.delete)

    def _judge_draft(self, old: OldCopy) -> Verdict:
        stored = old.read()
        return self._judge(
            self._nowhere, stored and Content(self._blobs.opened(BlobName(""), stored.data))
        )

    def _records(self, found: Findings) -> Iterator[Copy]:
        """They hold no values, but an address may have the secret as its key."""
        for event in found.pruner.events if self._secret else ():
            if self._secret and self._secret.is_in_file(msgspec.json.encode(event.write)):
                name, obstacle = (
                    f"the record of run {event.record.run}",
                    "the state's history needs it",
                )
                yield Copy(
                    event.write.state.location, name, Verdict([Hit()]), event.record.time, obstacle
                )


def _is_as_new(stored: StateSummary | None, version: StateSummary) -> bool:
    if stored is None or stored.lineage != version.lineage:
        return False
    return (stored.serial or 0) >= (version.serial or 0)


def _obstacle(
    found: Findings, blob: BlobName, contents: Sequence[RecordedContent], named: dict[str, Live]
) -> str | None:
    for event in (e for e in found.pruner.events if e.outcome == RunOutcome.UNFINISHED):
        if any(blob.digest in (w.before.sha256, w.result.sha256) for w in event.record.writes):
            return f"run {event.record.run} needs it until `statekit recover` has run"
    if any(each.last_good and each.last_good.sha256 == blob.digest for each in found.states):
        return _LAST_GOOD
    others = {e.event.write.state.location for e in contents if e.event.name.state not in named}
    return f"it belongs to {some(sorted(others), 3)}, which was not named" if others else None
