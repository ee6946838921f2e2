"""A state's contents, newest first. Only a few are in memory at a time."""

import dataclasses
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.base import Backend, DeniedError
from statekit.backends.lock import timestamp
from statekit.backends.versions import LONGEST_GAP, ArchivedError, Download, downloads
from statekit.errors import Diagnostic, StatekitError, note, some, warning
from statekit.store.records import StateSummary
from statekit.store.store import Store
from statekit.store.stored_state import StoredState, fingerprint
from statekit.store.timeline.recorded import RecordedContent
from statekit.workers import Workers

MOST_FAILURES_IN_A_ROW = 8  # More than that is no bad version, but a server that is down.
_DELETED = Diagnostic("the state was deleted")


class Revision(Struct, frozen=True):
    """One content that the state has had."""

    stored: StoredState
    time: str | None = None
    version: str | None = None
    snapshot: str | None = None
    is_time_late: bool = False  # The time is when statekit first saw it, and it may be older.
    problem: Diagnostic | None = None  # Why it cannot be read.
    serial: int | None = None


def _checked(content: Revision) -> Revision:
    stored = content.stored
    try:
        return content if content.problem else replace(content, serial=stored.state.serial)
    except StatekitError as error:
        cause = error.diagnostics[0]  # The advice for a damaged one is meant for a live state.
        problem = cause if stored.is_unsupported else dataclasses.replace(cause, hint=None)
        problem = problem if stored.data else Diagnostic("it is empty")
        # A long history may be encrypted throughout, so the bytes are let go.
        nothing = StoredState(stored.backend, None)
        return replace(content, stored=nothing, problem=problem, serial=stored.summary.serial)


class Merge:
    """One pass down a backend's versions and the store's snapshots together."""

    def __init__(
        self,
        backend: Backend,
        store: Store,
        recorded: Sequence[RecordedContent],
        workers: Workers,
        notes: list[Diagnostic],
    ) -> None:
        self.backend, self.store, self.workers, self.notes = backend, store, workers, notes
        # The records of each content, newest first. Those left here are yet to be given.
        alike = groupby(recorded, lambda each: fingerprint(backend, each.summary))
        self._recorded = [list(records) for _, records in alike]

    def revisions(self, needed: int | None, since: str) -> Generator[Revision, None, None]:
        """The backend gives the order. The store fills its gaps, and goes on where it ends."""
        newer: StateSummary | None = None
        for content in map(_checked, self._from_backend(needed, since)):
            if self._recorded and not content.problem:
                summary = content.stored.summary
                yield from self._from_store(self._take_between(summary, newer) if newer else [])
                newer, content = summary, self._with_records(content)
            yield content
        rest, self._recorded = self._recorded, []
        yield from self._from_store(rest[:needed])
        yield from self._from_store(rest[needed or len(rest) :])

    def _from_backend(self, needed: int | None, since: str) -> Iterator[Revision]:
        kept = self._versions(needed, since)
        newest = next(kept, None)
        if newest is None or newest.error:  # Reading the state itself takes another permission.
            if (live := StoredState.read(self.backend)).exists:
                time = newest.version.time if newest else _time_of_a_file(self.backend)
                yield Revision(live, time)
        else:
            yield self._of_version(newest)
        yield from map(self._of_version, kept)

    def _versions(self, needed: int | None, since: str) -> Iterator[Download]:
        versions, failures, last = self.backend.versions, 0, None
        if versions is None:
            text = "this backend keeps no versions, so the log may have gaps"
            self.notes.append(
                note(text, "It has only what statekit has seen. Each `statekit backup` adds to it.")
            )
            return
        if versions.are_enabled() is False:
            text = "the bucket does not keep versions, so writes may be missing from the log"
            self.notes.append(warning(text, f"{self.backend.kind.hint_to_keep_versions}."))
        try:
            for last in downloads(versions, self.workers, needed=needed, since=since):
                is_failure = last.error and not isinstance(last.error, ArchivedError | DeniedError)
                failures = failures + 1 if is_failure else 0
                if last.error and failures == MOST_FAILURES_IN_A_ROW:
                    raise last.error
                yield last
        except StatekitError as error:
            cause = error.diagnostics[0]
            self.notes.append(
                warning(f"the log lacks earlier versions: {cause.message}", cause.hint)
            )
        else:
            if versions.go_by_serial and last and int(last.version.id) > LONGEST_GAP:
                text = f"the {LONGEST_GAP} serials below {last.version.id} have no version"
                self.notes.append(
                    note(text, "statekit looked no further. @SERIAL still reaches one.")
                )

    def _of_version(self, found: Download) -> Revision:
        version = found.version
        problem = _DELETED if version.is_deletion else found.error and found.error.diagnostics[0]
        stored = StoredState(self.backend, found.data)
        return Revision(stored, version.time, version.id, problem=problem or None)

    def _take_between(
        self, older: StateSummary, newer: StateSummary
    ) -> list[list[RecordedContent]]:
        def fits(summary: StateSummary) -> bool:
            is_between = (older.serial or 0) < (summary.serial or 0) < (newer.serial or 0)
            return is_between and summary.lineage == newer.lineage

        taken = [records for records in self._recorded if fits(records[0].summary)]
        if taken:
            self._recorded = [records for records in self._recorded if not fits(records[0].summary)]
        return taken

    def _with_records(self, content: Revision) -> Revision:
        summary, later = content.stored.summary, list[list[RecordedContent]]()
        for records in self._recorded:
            found = records[0].summary
            if fingerprint(self.backend, found) == fingerprint(self.backend, summary):
                break
            if found.lineage == summary.lineage and (found.serial or 0) > (summary.serial or 0):
                later.append(records)
        else:
            return content
        if later and (
            not content.version or (content.time or "") >= later[0][-1].event.record.time
        ):
            return content  # It was put back by other means, and is not what its run wrote then.
        if later:
            serials = some(f"@{each[0].summary.serial}" for each in later)
            text = f"the store also has {serials}, whose versions were deleted from the backend"
            self.notes.append(warning(text, "`statekit diff` compares one with the state."))
        self._recorded = [
            each for each in self._recorded if each is not records and each not in later
        ]
        return _described(content, records)

    def _from_store(self, wanted: Sequence[list[RecordedContent]]) -> Iterator[Revision]:
        kept = [records for records in wanted if not all(r.is_pruned for r in records)]
        return map(_checked, self.workers.stream(self._read, kept)) if kept else iter(())

    def _read(self, records: list[RecordedContent]) -> Revision:
        digest = next(each.summary.sha256 for each in records if not each.is_pruned)
        try:
            content = Revision(StoredState(self.backend, self.store.blobs.read(digest or "")))
        except StatekitError as error:
            content = Revision(StoredState(self.backend, None), problem=error.diagnostics[0])
        return _described(content, records)


def _described(content: Revision, records: list[RecordedContent]) -> Revision:
    first = records[-1]
    snapshots = (r.event for r in reversed(records) if not r.was_written and r.event.has_snapshot)
    return replace(
        content,
        time=content.time or first.event.record.time,
        is_time_late=not content.time and not first.was_written,
        snapshot=next((event.name.snapshot_id for event in snapshots), None),
    )


def _time_of_a_file(backend: Backend) -> str | None:
    with suppress(OSError):
        if backend.is_local_file:
            return timestamp(datetime.fromtimestamp(os.path.getmtime(backend.identity), UTC))
    return None
