"""`copy --from-backup`: each state from its newest good snapshot, with no need of its backend."""

import glob
import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.lock import age
from statekit.backends.readonly import ReadOnly
from statekit.commands.copy.proposal import destination_of, propose_copy
from statekit.commands.doctor.content import readable_providers
from statekit.commands.doctor.ownership import holdings
from statekit.errors import (
    Diagnostic,
    PartlyDoneError,
    StatekitError,
    located,
    note,
    some,
    warning,
    with_advice,
)
from statekit.locate.targets import Among, Selection, Target
from statekit.outcomes import Outcome, failure, skipped
from statekit.results import Result
from statekit.state.identity import short_hash
from statekit.state.objects import objects_of
from statekit.store.events import Event
from statekit.store.records import RecordKind, RunOutcome
from statekit.store.stored_state import CurrentState, StoredState
from statekit.store.timeline import StoredTimeline
from statekit.store.timeline.recorded import RecordedContent, in_effect_for
from statekit.verify.verifier import Verifier
from statekit.write.context import Allow, Run
from statekit.write.proposal import Group, Job, Proposal, Provenance, Replacement
from statekit.write.run import execute

# They stand for nothing real, so `doctor` passes over them. Others are named after them, though.
_GENERATE_THEIR_IDS = ("terraform_data", "null_resource", "random_", "tls_")
_TOO_LONG_FOR_CHANCE = 18


class _Restoration(Struct, frozen=True):
    source: Target
    destination: Target
    content: RecordedContent | None = None  # None if nothing is restored, and `outcome` says why.
    outcome: Outcome | None = None
    findings: Sequence[Diagnostic] = ()
    # Marks of the objects that the destination will hold: certain ones, and those that two states
    # may share by chance. Each has its address.
    objects: Mapping[bytes, str] = {}
    lookalikes: Mapping[bytes, str] = {}

    @property
    def run(self) -> str | None:
        return self.content.event.record.run if self.content else None


def copy_from_backup(run: Run, selection: Selection, destination: str, as_of: str | None) -> Result:
    services = run.services
    sources = services.targets(selection, run.notes, Among.RECORDED)
    pairs = [(s, Target(destination_of(services.locator, destination, s))) for s in sources]
    _ = services.locator.catalogue
    every = services.workers.map(lambda pair: _choose(run, *pair, as_of), pairs, "Reading backups")
    _refuse_doubles(every)
    due = {each.destination.identity: each for each in every if each.content}
    left = [each.outcome for each in every if each.outcome]
    result = Result(diagnostics=run.notes)
    if due:
        groups = [Group([each.destination], due, overwrites=True) for each in due.values()]
        result = execute(run, Job(groups, partial(_propose, run, due)))
    result.states += [state for outcome in left for state in outcome.states]
    if any(outcome.exit_code for outcome in left):
        result.exit_code = PartlyDoneError.exit_code if result.changed else result.exit_code or 1
    return result


def _choose(run: Run, source: Target, destination: Target, as_of: str | None) -> _Restoration:
    try:
        return _newest_good(run, source, destination, as_of)
    except StatekitError as error:
        return _Restoration(source, destination, outcome=failure([destination], error))


def _newest_good(run: Run, source: Target, destination: Target, as_of: str | None) -> _Restoration:
    def is_early_enough(event: Event) -> bool:
        return as_of is None or event.record.time <= as_of

    def left_out(reason: str, hint: str | None = None) -> _Restoration:
        return _Restoration(source, destination, outcome=skipped([destination], reason, hint))

    timeline = StoredTimeline(run.services.locator.catalogue.history_of(source.identity))
    findings, good = [], None
    for found in timeline.restorable(source.backend, is_early_enough):
        if not found.damage:
            good = found
            break
        time = found.recorded.event.record.time
        findings.append(warning(f"the copy of {time} is damaged: {found.damage.message}"))
    if good is None and source.is_discovered and not findings:
        return left_out(f"the store has no copy of it{f' from before {as_of}' if as_of else ''}")
    if good is None:
        raise StatekitError(
            f"the store {run.store.location} has no good copy of {source.backend.location}",
            "`statekit snapshots list` shows what it has. Check --store and --as-of too.",
        )
    commits = filter(is_early_enough, timeline.history.newest_first([RecordKind.COMMIT]))
    last = next((event for event in commits if event.outcome == RunOutcome.WRITTEN), None)
    if last and last.write.moved_to and not good.content.objects():
        return left_out(
            f"left out, because {source.backend.location} moved to {last.write.moved_to}"
        )
    live = StoredState.read(destination.backend)
    if _is_in_use(live, good.content) and Allow.FORCE not in run.options.allow:
        kept = left_out("left alone, because there is a sound state here", "--force replaces it.")
        return _with_objects(kept, live)
    time = good.recorded.event.record.time
    findings = [*findings[:1], note(f"this copy is {age(time)} old: it is from {time}")]
    if (gone := timeline.found_gone()) and is_early_enough(gone):
        findings.append(note(f"the backup of {gone.record.time} found the state gone"))
    chosen = _Restoration(source, destination, good.recorded, findings=findings)
    return _with_objects(chosen, good.content)


def _is_in_use(live: StoredState, copy: StoredState) -> bool:
    """`terraform init` may already have put an empty state of its own in the new place."""
    state = live.sound_state
    if state and not state.count() and state.lineage != copy.summary.lineage:
        return False
    return bool(live.data) and not live.damage


def _with_objects(restoration: _Restoration, content: StoredState) -> _Restoration:
    if (state := content.sound_state) is None:
        return restoration
    stored = ((at, each) for at, found in state.instances() for each in objects_of(state, found))
    objects, lookalikes = dict(holdings(stored, readable_providers(state))), dict[bytes, str]()
    for identity, address in content.objects():
        mark = short_hash(identity)
        # An ID is certain within one lineage, as in a state that was copied to another key by hand.
        objects[hashlib.sha256(f"{state.lineage} {mark}".encode()).digest()[:12]] = str(address)
        if identity[0].startswith(_GENERATE_THEIR_IDS):
            is_certain = len(identity[1]) >= _TOO_LONG_FOR_CHANCE and identity[0] != "random_pet"
            (objects if is_certain else lookalikes)[mark.encode()] = str(address)
    return replace(restoration, objects=objects, lookalikes=lookalikes)


def _refuse_doubles(every: Sequence[_Restoration]) -> None:
    shared: defaultdict[tuple[int, int], dict[str, None]] = defaultdict(dict)
    for older, newer, address in _doubles(every):
        shared[older, newer][address] = None
    if not shared:
        return
    places = [each.destination.backend.location for each in every]
    problems = [
        Diagnostic(
            f"its copy holds {some(addresses)}, and so does {places[newer]}",
            where=places[older],
            code="doubles-objects",
            addresses=tuple(addresses),
        )
        for (older, newer), addresses in shared.items()
    ]
    names = sorted({glob.escape(every[older].source.name) for older, _ in shared})
    flags = shlex.join(word for name in names for word in ("--exclude", name))
    advice = (
        "Two states would manage the same real objects, so nothing was written. To leave out the "
        f"older copies, add: {flags}\nIf one has other objects too, restore it alone afterwards, "
        "and forget these in it with `statekit rm`."
    )
    raise StatekitError.of(with_advice(problems, advice))


def _doubles(every: Sequence[_Restoration]) -> Iterator[tuple[int, int, str]]:
    """The positions of an older and a newer holder. A live state counts as the newest."""

    def recency(number: int) -> tuple[bool, int]:
        content = every[number].content
        return content is None, content.event.name.stamp if content else 0

    holders: dict[bytes, int] = {}
    for number in sorted(range(len(every)), key=recency, reverse=True):
        own = every[number]
        for mark, address in (*own.objects.items(), *own.lookalikes.items()):
            newer = holders.setdefault(mark, number)
            # What two states shared in one backup, they shared when they were live.
            is_chance = mark in own.lookalikes and own.run == every[newer].run
            if newer != number and own.content and not is_chance:
                yield number, newer, address


def _propose(
    run: Run, due: Mapping[str, _Restoration], states: list[CurrentState], _: Verifier
) -> list[Proposal]:
    (live,) = states
    chosen = due[live.backend.identity]
    assert chosen.content is not None
    write, digest = chosen.content.event.write, chosen.content.summary.sha256 or ""
    origin = ReadOnly(write.state.location, partial(run.store.blobs.read, digest))
    origin.encryption_key = write.key
    with located(origin.location):
        content = StoredState.read(origin)
    other = None if write.state.identity == live.backend.identity else write.state.identity
    in_effect = in_effect_for(run.store, chosen.content)
    source = Provenance(chosen.content.summary, in_effect, other, key=write.key)
    proposal = propose_copy(run, live, content, source)
    if isinstance(proposal, Replacement) and not _is_in_use(live, content):
        proposal = replace(proposal, objections=(), may_change_lineage=True)
    return [replace(proposal, findings=[*proposal.findings, *chosen.findings])]
