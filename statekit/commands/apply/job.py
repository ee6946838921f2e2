"""`plan` and `apply`: playbooks on states, as a job. A plan is an apply that stops early."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.commands.apply.earlier import Claims, EarlierContents
from statekit.commands.apply.evidence import (
    check_schemas_after_a_downgrade,
    settle_unproved_command,
    settle_unproved_steps,
)
from statekit.commands.apply.objections import refuse_what_no_proof_excuses
from statekit.commands.apply.pending import Pending, find_pending
from statekit.commands.apply.relatives import Relatives
from statekit.commands.apply.repeats import may_have_run
from statekit.commands.apply.request import BoundRequest
from statekit.errors import Diagnostic, StatekitError, located, note, some
from statekit.locate.targets import Target, connected
from statekit.ordering import without_cycles
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.side_effects import report_mixed_keys, report_restored_taints
from statekit.playbook.edit.spec import Scope
from statekit.playbook.model import Allowance, BoundPlaybook
from statekit.playbook.runner import changes_its_own_result, run_playbook
from statekit.state.codec import new_state
from statekit.store.history import StateHistory
from statekit.store.past_secrets import recall_secrets
from statekit.store.records import Applied
from statekit.store.stored_state import CurrentState, missing
from statekit.verify.case import Case
from statekit.verify.verifier import Prover, Verifier
from statekit.write.context import Run
from statekit.write.edits import propose_edits
from statekit.write.proposal import Edit, Group, Job, Proposal, Unchanged

_MAY_CREATE = "`create: true` lets a move make a new state."
Drafts = dict[str, Draft]  # By the state's identity.


def playbook_job(run: Run, bound: BoundRequest) -> Job:
    run.notes.extend(bound.warnings())
    if not bound.request.playbooks:
        run.notes.append(note("the folder holds no playbooks, so there is nothing to do"))
    playbooks = _Playbooks(run, bound)
    return Job(playbooks.groups(), playbooks.propose, playbooks.prover, bound.batch)


def _allowances(playbooks: Iterable[BoundPlaybook]) -> list[Allowance]:
    return [allowance for book in playbooks for allowance in book.allowances]


class _Playbooks:
    def __init__(self, run: Run, bound: BoundRequest) -> None:
        self.run, self.services, self.bound, self.request = run, run.services, bound, bound.request
        self.relatives = Relatives(self.services.locator)
        self.claims: Claims = {}
        self.books = [book for books in bound.playbooks.values() for book in books]
        self.links: list[list[str]] = []  # Each named state, with those that it moves objects into.
        self.creatable: set[str] = set()
        for target in bound.targets:
            self._link(target.backend)
        identities = sorted({name for link in self.links for name in link})
        self.prover = Prover(
            self.services,
            run.options.verification,
            [bound.known[name] for name in identities],
            receivers=[name for name in identities if name not in bound.playbooks],
            syncs_outputs=any(book.syncs_outputs for book in self.books),
        )

    def groups(self) -> list[Group]:
        """States that exchange objects share one, and so do those whose plans need each other."""
        roots = connected(self.links + self._cycles_of_reading(connected(self.links)))
        members: defaultdict[str, dict[str, Target]] = defaultdict(dict)
        for identity in (name for link in self.links for name in link):
            members[roots[identity]][identity] = self.bound.known[identity]
        advice = _MAY_CREATE if self.bound.destinations else None
        if self.request.series:
            advice = "For a new environment, run `statekit apply --mark-applied` on this folder."
        groups = [Group([*each.values()], self.creatable, advice) for each in members.values()]
        return groups + [Group([reader]) for reader in self.prover.other_readers]

    def propose(self, states: list[CurrentState], verifier: Verifier) -> list[Proposal]:
        if self.prover.is_only_a_reader((live := states[0]).backend):
            case = verifier.open_case(Draft(live.backend.location, live.state), live)
            case.allowances = [*case.allowances, *_allowances(self.books)]
            return [Unchanged(old=live)]
        contents = [live.data for live in states if live.data]
        if len(contents) > 1 and len(set(contents)) < len(contents):
            raise StatekitError(
                f"{some(live.backend.location for live in states)} hold the same bytes",
                "They may be one state under two names, so nothing moves between them.",
            )
        earlier = {s.backend.identity: EarlierContents(self.run, s, self.claims) for s in states}
        drafts, pending = self._run_steps(states, earlier, verifier)
        proposals = self._finish_drafts(states, drafts, verifier)
        have_run = [book for due in pending.values() for book in due.playbooks]
        for identity, case in verifier.cases.items():
            given = _allowances(have_run or self.bound.playbooks.get(identity, ()))
            case.allowances, case.has_had_steps = [*case.allowances, *given], bool(have_run)
        return [
            self._with_history(
                replace(
                    each,
                    findings=[
                        *each.findings,
                        *self._examine(verifier.cases.get(each.identity), each.old),
                    ],
                    contents_read=earlier[each.identity].digests,
                ),
                pending.get(each.identity, Pending()),
            )
            for each in proposals
        ]

    def _link(self, backend: Backend) -> None:
        self.links.append(link := [backend.identity])
        for playbook in self._pending_moves_out(backend):
            for into, may_create in playbook.destinations().items():
                link.append(self.bound.destinations[into].backend.identity)
                if may_create:
                    self.creatable.add(link[-1])
        if not self.request.playbooks:
            self.creatable.add(backend.identity)  # Nothing will be written, or recorded.

    def _cycles_of_reading(self, groups: dict[str, str]) -> list[list[str]]:
        reads: defaultdict[str, set[str]] = defaultdict(set)
        for identity, group in groups.items():
            sources = self.prover.sources_of(self.bound.known[identity].backend)
            reads[group] |= {groups[name] for name in sources} - {group}
        cycles = without_cycles(reads)[1]
        merged = connected([*map(list, groups.items()), *cycles])
        return cycles + self._cycles_of_reading(merged) if cycles else []

    def _pending_moves_out(self, backend: Backend) -> list[BoundPlaybook]:
        """A migration from long ago must not tie two states together for ever."""
        playbooks = [b for b in self.bound.playbooks[backend.identity] if b.destinations()]
        if not playbooks or not self.request.series or self.request.again:
            return playbooks
        in_effect = StateHistory.of(self.services.store, backend.identity).latest.in_effect
        done = {applied.name for applied in in_effect.playbooks}
        return [playbook for playbook in playbooks if playbook.name not in done]

    def _run_steps(
        self, states: list[CurrentState], earlier: dict[str, EarlierContents], verifier: Verifier
    ) -> tuple[Drafts, dict[str, Pending]]:
        """Gives the drafts, each with its case open, and what was pending for each named state."""
        drafts: Drafts = {}
        pending: dict[str, Pending] = {}
        by_identity = {live.backend.identity: live for live in states}
        for identity, live in by_identity.items():
            with located(live.backend.location if len(states) > 1 else None):
                if live.data or (len(states) == 1 and (live.exists or self.request.playbooks)):
                    drafts[identity] = _draft_of(live)
                    if identity in self.bound.playbooks:
                        pending[identity] = self._pending(live)
                        self._open_case(verifier, drafts[identity], live, pending[identity])
        for number in range(len(self.request.playbooks)):
            for identity, due in pending.items():
                playbook = self.bound.playbooks[identity][number]
                if any(book is playbook for book in due.playbooks):
                    draft = drafts[identity]
                    destination = partial(self._destination_draft, draft, drafts, states)
                    scope = Scope(draft, None, destination, earlier[identity])
                    self._run(playbook, due, scope, by_identity[identity])
        for identity in [name for name in drafts if name not in pending]:
            self._open_case(verifier, drafts[identity], by_identity[identity], Pending())
        return {identity: case.draft for identity, case in verifier.cases.items()}, pending

    def _open_case(
        self, verifier: Verifier, draft: Draft, live: CurrentState, due: Pending
    ) -> None:
        case = verifier.open_case(draft, live)
        case.is_whole_change = all(playbook.name for playbook in self.request.playbooks)
        programs = [book.program for book in due.playbooks if book.program]
        case.scratch.usual_programs = tuple(programs[-1:])

    def _pending(self, live: CurrentState) -> Pending:
        playbooks = self.bound.playbooks[live.backend.identity]
        if self.request.again or any(playbook.name is None for playbook in playbooks):
            return Pending(playbooks)
        return find_pending(playbooks, live, self.relatives, self.request.series)

    def _run(self, playbook: BoundPlaybook, due: Pending, scope: Scope, live: CurrentState) -> None:
        draft, known, removed = scope.draft, len(scope.draft.unproved), len(scope.draft.removed)
        run_playbook(playbook, scope)
        if playbook.name is None:
            settle_unproved_command(draft, live, self.bound.batch)
        elif live.in_effect.has(Applied(playbook.name, playbook.fingerprint)):
            for problem, _ in draft.unproved[known:]:  # It runs again, with --again.
                text = f"already applied: {problem.message}, and the history has this playbook"
                draft.note(text, problem.where)
            del draft.unproved[known:]
        if not (doubt := due.doubts.get(playbook.name or "")):
            return
        elsewhere = {each.fingerprint for each in live.applied_elsewhere}
        if playbook.fingerprint in elsewhere and len(draft.removed) > removed:
            harm = "would forget objects that were made since, if it has run"
        elif changes_its_own_result(playbook, scope):
            harm = "would change its own result if it ran twice"
        else:
            return
        options, why = self.run.options.verification, f"{playbook.name} {harm}, and {doubt}"
        raise may_have_run(playbook, why, live.backend, self.services.store, options)

    def _destination_draft(
        self, source: Draft, drafts: Drafts, states: list[CurrentState], into: str
    ) -> Draft:
        backend = self.bound.destinations[into].backend
        if not any(live.backend.identity == backend.identity for live in states):
            raise StatekitError(
                f"a move into {backend.location} was applied before, and something other than "
                "statekit has undone it",
                "Apply that playbook's file on its own.",
            )
        if backend.identity not in drafts:
            if not self.bound.may_create(into):
                raise missing(backend, _MAY_CREATE)
            fresh = new_state(source.state, str(uuid.uuid4()))
            drafts[backend.identity] = Draft(backend.location, fresh)
        return drafts[backend.identity]

    def _finish_drafts(
        self, states: list[CurrentState], drafts: Drafts, verifier: Verifier
    ) -> list[Edit | Unchanged]:
        """Runs the imports and `sync_outputs`, and turns the drafts into bytes."""
        options, by_identity = self.run.options, {live.backend.identity: live for live in states}
        refuse_what_no_proof_excuses(by_identity, drafts, allow_plaintext=options.allow_plaintext)
        syncs = any(draft.syncs_outputs for draft in drafts.values())
        may_wait = self.run.is_only_a_plan and not syncs and not verifier.level.requires_a_plan
        have_run = [verifier.run_imports(c, may_wait=may_wait) for c in verifier.cases.values()]
        verifier.settle_outputs()
        return propose_edits(states, drafts, options.values, imports_pending=not all(have_run))

    def _examine(self, case: Case | None, live: CurrentState) -> Iterator[Diagnostic]:
        """All that can be found out about a finished draft without Terraform."""
        if case is None:
            return
        draft, known = case.draft, len(case.draft.findings)
        settle_unproved_steps(draft, live)
        report_mixed_keys(draft, is_whole_change=case.is_whole_change)
        report_restored_taints(draft)
        if draft.downgraded_to:
            check_schemas_after_a_downgrade(draft, live)
        yield from draft.findings[known:]
        if draft.upgraded:
            yield from self._workspaces_left_behind(self.bound.known[live.backend.identity])

    def _workspaces_left_behind(self, target: Target) -> list[Diagnostic]:
        locator, named = self.services.locator, target.backend.folder
        if not named or target.is_discovered:
            return []
        others = (t.backend for t in self.bound.known.values() if t.backend.folder == named)
        folder, in_run = Path(named), {backend.workspace for backend in others}
        left = []
        with suppress(StatekitError):  # Listing them may be denied.
            names = locator.workspaces(folder, locator.configuration(folder))
            left = [n for n in names if n not in in_run and locator.open_folder(folder, n).exists()]
        text = (
            f"this folder has other workspaces, which this run does not upgrade: {some(left, 30)}"
        )
        return [note(text, "--recursive takes them all.")] if left else []

    def _with_history(self, proposal: Edit | Unchanged, due: Pending) -> Proposal:
        """With what the history knew of the playbooks, and what it is to learn."""
        findings, applied = [*due.notes, *proposal.findings], []
        if self.request.series and due.playbooks:
            findings.append(note(f"this runs {some(book.name for book in due.playbooks)}"))
        if proposal.new or self.request.series:
            applied = [Applied(b.name, b.fingerprint, b.series) for b in due.playbooks if b.name]
        entry = replace(proposal.entry, playbooks=applied, inherited=due.inherited)
        applied_in = due.applied_in[-1] if due.applied_in and not due.playbooks else None
        proposal = replace(proposal, findings=findings, applied_in=applied_in)
        return (
            replace(proposal, entry=entry)
            if isinstance(proposal, Edit)
            else proposal.recording(entry)
        )


def _draft_of(live: CurrentState) -> Draft:
    recall_secrets(live, live.state)
    draft = Draft(live.backend.location, live.state)
    draft.is_encrypted = live.encryption is not None
    draft.is_written_by_a_binary = not live.backend.keeps_exact_bytes
    return draft
