"""`plan` and `apply`: playbooks on states, as transactions. A plan is an apply that stops early."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from statekit.backends.base import Backend
from statekit.edit.draft import Draft
from statekit.edit.side_effects import report_mixed_keys, report_restored_taints
from statekit.edit.spec import Scope
from statekit.errors import Diagnostic, StatekitError, located, note, some
from statekit.locate.targets import Target, connected
from statekit.migrate.earlier import Claims, EarlierContents
from statekit.migrate.evidence import (
    check_schemas_after_a_downgrade,
    settle_unproved_command,
    settle_unproved_steps,
)
from statekit.migrate.objections import refuse_what_no_proof_excuses
from statekit.migrate.pending import Pending, find_pending
from statekit.migrate.readers import open_roots, reader_transaction
from statekit.migrate.relatives import Relatives
from statekit.migrate.repeats import may_have_run
from statekit.migrate.request import BoundRequest
from statekit.ordering import without_cycles
from statekit.playbook.model import Allowance, BoundPlaybook
from statekit.playbook.runner import changes_its_own_result, run_playbook
from statekit.results import Result
from statekit.state.codec import new_state
from statekit.store.history import StateHistory
from statekit.store.records import Applied
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.execute import execute
from statekit.transaction.from_drafts import show_ids, writes_from_drafts
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.past import recall_secrets
from statekit.transaction.stored_state import CurrentState, missing
from statekit.verify.candidates import Candidates
from statekit.verify.case import Case
from statekit.verify.options import Level
from statekit.verify.plan_file import PlanFile
from statekit.verify.verifier import Verifier

_MAY_CREATE = "`create: true` lets a move make a new state."
Drafts = dict[str, Draft]  # By the state's identity.


def run_request(services: Services, options: WriteOptions, run: Run, bound: BoundRequest) -> Result:
    return execute(services, options, run, transactions_of(services, options, run, bound))


def transactions_of(
    services: Services, options: WriteOptions, run: Run, bound: BoundRequest
) -> list[Transaction]:
    """Each computes its planned writes when it is given its states, and writes nothing itself."""
    run.notes += bound.warnings()
    run.batch = bound.batch
    if not bound.request.playbooks:
        run.notes.append(note("the folder holds no playbooks, so there is nothing to do"))
    return PlaybookRun(services, bound, is_a_plan=options.accepts_read_only).transactions()


def _allowances(playbooks: Iterable[BoundPlaybook]) -> list[Allowance]:
    return [allowance for book in playbooks for allowance in book.allowances]


class PlaybookRun:
    def __init__(self, services: Services, bound: BoundRequest, *, is_a_plan: bool) -> None:
        self.services, self.bound, self.request = services, bound, bound.request
        self.is_a_plan = is_a_plan  # For `plan`, which unlike a dry run has no run to agree with.
        self.level = self.request.verification.level
        self.relatives = Relatives(services.locator)
        self.claims: Claims = {}
        self.plans = PlanFile(self.request.verification.plan_file)
        self.candidates = Candidates(services, ())
        self.named_readers: set[str] = set()  # By identity.
        books = (book for books in bound.playbooks.values() for book in books)
        self.runs_plans = self.level.wants_a_plan or any(b.syncs_outputs for b in books)

    def transactions(self) -> list[Transaction]:
        """States that exchange objects share one, and so do those whose plans need each other."""
        links, creatable = [], set()
        for target in self.bound.targets:
            link = [target.backend.identity]
            for playbook in self._pending_moves_out(target.backend):
                for into, may_create in playbook.destinations().items():
                    link.append(self.bound.destinations[into].backend.identity)
                    creatable |= {link[-1]} if may_create else set()
            links.append(link)
            if not self.request.playbooks:
                creatable.add(link[0])  # Nothing will be written, or recorded.
        readers = self._find_readers({name for link in links for name in link})
        roots = connected(links + self._cycles_of_reading(connected(links)))
        groups: defaultdict[str, dict[str, Target]] = defaultdict(dict)
        for identity in (name for link in links for name in link):
            groups[roots[identity]][identity] = self.bound.known[identity]
        advice = _MAY_CREATE if self.bound.destinations else None
        if self.request.series:
            advice = "For a new environment, run `statekit apply --mark-applied` on this folder."
        transactions = [
            Transaction([*group.values()], self._compute, creatable, hint_if_missing=advice)
            for group in groups.values()
        ]
        for each in transactions:
            each.planned_after.update(*map(self.candidates.sources_of, each.backends))
            each.is_a_reader = any(b.identity in self.named_readers for b in each.backends)
        allowances = _allowances(b for books in self.bound.playbooks.values() for b in books)
        for reader in readers:
            sources = self.candidates.sources_of(reader.backend)
            transactions.append(reader_transaction(reader, sources, self._verifier, allowances))
        return transactions

    def _find_readers(self, identities: set[str]) -> list[Target]:
        """Finds what each configuration reads, if any will be planned. Gives the other readers."""
        options, known = self.request.verification, self.bound.known
        self.candidates = Candidates(self.services, (known[name].backend for name in identities))
        given = open_roots(self.services.locator, options.readers, "--reader").values()
        self.named_readers = {target.backend.identity for target in given}
        readers = [target for target in given if target.backend.identity not in identities]
        if self.runs_plans:
            self.candidates.find_sources(
                [
                    (target, options.terraform_options.for_target(target, is_named=is_named))
                    for target in [*(known[name] for name in sorted(identities)), *readers]
                    for is_named in [target.backend.identity in self.bound.playbooks]
                ]
            )
        return readers

    def _cycles_of_reading(self, groups: dict[str, str]) -> list[list[str]]:
        reads: defaultdict[str, set[str]] = defaultdict(set)
        for identity, group in groups.items():
            sources = self.candidates.sources_of(self.bound.known[identity].backend)
            reads[group] |= {groups[name] for name in sources} - {group}
        cycles = without_cycles(reads)[1]
        merged = connected([*map(list, groups.items()), *cycles])
        return cycles + self._cycles_of_reading(merged) if cycles else []

    def _verifier(self) -> Verifier:
        return Verifier(self.candidates, self.request.verification, self.plans)

    def _pending_moves_out(self, backend: Backend) -> list[BoundPlaybook]:
        """A migration from long ago must not tie two states together for ever."""
        playbooks = [b for b in self.bound.playbooks[backend.identity] if b.destinations()]
        if not playbooks or not self.request.series or self.request.again:
            return playbooks
        in_effect = StateHistory.of(self.services.store, backend.identity).latest.in_effect
        done = {applied.name for applied in in_effect.playbooks}
        return [playbook for playbook in playbooks if playbook.name not in done]

    def _compute(self, states: list[CurrentState]) -> list[PlannedWrite]:
        contents = [live.data for live in states if live.data]
        if len(contents) > 1 and len(set(contents)) < len(contents):
            raise StatekitError(
                f"{some(live.backend.location for live in states)} hold the same bytes",
                "They may be one state under two names, so nothing moves between them.",
            )
        drafts: Drafts = {}
        locator, allow_plaintext = self.services.locator, self.request.allow_plaintext
        earlier = {
            s.backend.identity: EarlierContents(
                locator, s, self.claims, allow_plaintext=allow_plaintext
            )
            for s in states
        }
        try:
            with self._verifier() as verifier:
                cases, pending = self._edit(states, drafts, earlier, verifier)
                writes = self._finish(states, cases, pending, verifier)
                for planned in writes:
                    planned.sources = earlier[planned.backend.identity].digests
                return writes
        except BaseException:
            for draft in drafts.values():  # Otherwise the planned writes close them.
                draft.close()
            for live in states:
                self.candidates.withdraw(live.backend)
            raise

    def _edit(
        self,
        states: list[CurrentState],
        drafts: Drafts,
        earlier: dict[str, EarlierContents],
        verifier: Verifier,
    ) -> tuple[dict[str, Case], dict[str, Pending]]:
        """Fills `drafts`. Gives a case for each, and what was pending for each named state."""
        cases: dict[str, Case] = {}
        pending: dict[str, Pending] = {}
        by_identity = {live.backend.identity: live for live in states}
        for identity, live in by_identity.items():
            with located(live.backend.location if len(states) > 1 else None):
                if live.data or (len(states) == 1 and (live.exists or self.request.playbooks)):
                    draft = drafts[identity] = _draft_of(live)
                    if identity in self.bound.playbooks:
                        pending[identity] = self._pending(live)
                        cases[identity] = self._case(verifier, draft, live, pending[identity])
        for number in range(len(self.request.playbooks)):
            for identity, due in pending.items():
                playbook = self.bound.playbooks[identity][number]
                if any(book is playbook for book in due.playbooks):
                    draft = drafts[identity]
                    destination = partial(self._destination_draft, draft, drafts, states)
                    scope = Scope(draft, None, destination, earlier[identity])
                    self._run(playbook, due, scope, by_identity[identity])
        for identity in [name for name in drafts if name not in cases]:
            cases[identity] = self._case(verifier, drafts[identity], by_identity[identity], None)
        return cases, pending

    def _case(
        self, verifier: Verifier, draft: Draft, live: CurrentState, due: Pending | None
    ) -> Case:
        target = self.bound.known[live.backend.identity]
        case = verifier.open_case(draft, live, target, is_named=due is not None)
        case.is_whole_change = all(playbook.name for playbook in self.request.playbooks)
        programs = [book.program for book in due.playbooks if book.program] if due else []
        case.scratch.usual_programs = tuple(programs[-1:])
        return case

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
        options, why = self.request.verification, f"{playbook.name} {harm}, and {doubt}"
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

    def _finish(
        self,
        states: list[CurrentState],
        cases: dict[str, Case],
        pending: dict[str, Pending],
        verifier: Verifier,
    ) -> list[PlannedWrite]:
        """Runs the imports, turns the drafts into bytes, and verifies those."""
        request, by_identity = self.request, {live.backend.identity: live for live in states}
        drafts = {identity: case.draft for identity, case in cases.items()}
        refuse_what_no_proof_excuses(by_identity, drafts, allow_plaintext=request.allow_plaintext)
        syncs = any(draft.syncs_outputs for draft in drafts.values())
        may_wait = self.is_a_plan and not syncs and not self.level.requires_a_plan
        have_run = [verifier.run_imports(case, may_wait=may_wait) for case in cases.values()]
        if self.runs_plans:
            verifier.settle_outputs(list(cases.values()))
        writes = writes_from_drafts(
            states, drafts, request.values, imports_pending=not all(have_run)
        )
        books = [book for due in pending.values() for book in due.playbooks]
        for planned in writes:
            identity = planned.backend.identity
            planned.takes_risks = self.level is Level.NONE
            if identity in pending:
                self._note_playbooks(planned, pending[identity])
            if case := cases.get(identity):
                case.planned = planned
                given = _allowances(books or self.bound.playbooks.get(identity, ()))
                case.allowances = [*case.allowances, *given]
                self._examine(case, by_identity[identity])
        verifier.verify(list(cases.values()), partial(self._is_due, has_run=bool(books)))
        return writes

    def _examine(self, case: Case, live: CurrentState) -> None:
        """All that can be found out without Terraform."""
        draft, result = case.draft, case.planned.result
        known = len(draft.findings)
        settle_unproved_steps(draft, live)
        report_mixed_keys(draft, is_whole_change=case.is_whole_change)
        report_restored_taints(draft)
        if draft.downgraded_to:
            check_schemas_after_a_downgrade(draft, live)
        result.findings += draft.findings[known:]
        show_ids(draft, result, self.request.values)
        if draft.upgraded:
            result.findings += self._workspaces_left_behind(self.bound.known[live.backend.identity])

    def _is_due(self, case: Case, *, has_run: bool) -> bool:
        """A state that has nothing left to apply may still read one that changes."""
        backend = case.live.backend
        is_affected = backend.identity in self.named_readers or self.candidates.changed_sources(
            backend
        )
        return bool(has_run or is_affected or self.level.requires_a_plan)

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

    def _note_playbooks(self, planned: PlannedWrite, due: Pending) -> None:
        planned.result.findings[:0] = due.notes
        if self.request.series and due.playbooks:
            names = some(playbook.name for playbook in due.playbooks)
            planned.result.findings.append(note(f"this runs {names}"))
        if planned.after or self.request.series:
            named = (book for book in due.playbooks if book.name)
            planned.playbooks = [Applied(b.name or "", b.fingerprint, b.series) for b in named]
        planned.inherited = due.inherited
        if due.applied_in and not due.playbooks:
            planned.applied_in = due.applied_in[-1]


def _draft_of(live: CurrentState) -> Draft:
    recall_secrets(live, live.state)
    draft = Draft(live.backend.location, live.state)
    draft.is_encrypted = live.encryption is not None
    draft.is_written_by_a_binary = not live.backend.keeps_exact_bytes
    return draft
