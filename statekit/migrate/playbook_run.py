"""`plan` and `apply`: playbooks on states. A plan is an apply that stops early."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from statekit.backends.base import Backend
from statekit.diff.compare import Values
from statekit.edit.draft import Draft
from statekit.errors import StatekitError, located, note, some, warning
from statekit.locate.targets import Target, connected, take_shard
from statekit.migrate.pending import Pending, find_pending
from statekit.playbook.model import BoundPlaybook, Playbook
from statekit.playbook.runner import changes_its_own_result, run_playbook
from statekit.results import Result, StateResult
from statekit.state.codec import new_state
from statekit.store.history import StateHistory
from statekit.store.records import Applied
from statekit.store.store import sha256
from statekit.transaction.context import Session
from statekit.transaction.from_drafts import propose, show_ids
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.outcomes import for_each
from statekit.transaction.recording import file_mark
from statekit.transaction.runner import execute
from statekit.transaction.stored_state import CurrentState, StoredState, missing
from statekit.verify.verifier import PlanFile, Verifier, VerifyOptions


@dataclass(frozen=True)
class Request:
    playbooks: Sequence[Playbook]
    is_series: bool = False
    variables: Mapping[str, Any] = field(default_factory=dict)  # These win over a fleet's.
    again: bool = False
    rehearsal: VerifyOptions = field(default_factory=VerifyOptions)
    values: Values = Values.HIDDEN


class PlaybookRun:
    """One request on some states. `check` sees each proposal, and may refuse it."""

    def __init__(
        self,
        session: Session,
        request: Request,
        targets: list[Target],
        shard: str | None = None,
        check: Callable[[StoredState, PlannedWrite | None], None] = lambda *_: None,
        observe: Callable[[Draft, PlannedWrite], None] = lambda *_: None,
    ) -> None:
        self.session, self.request, self.check, self.observe = session, request, check, observe
        self.plans = PlanFile(request.rehearsal.plan_file)
        self.bound = self._bind(targets)
        self.known = {target.backend.identity: target for target in targets}
        self.receivers: dict[str, Target] = {}  # By the text of `into`.
        links = {
            identity: [self._receiver(into).backend for book in books for into in book.receivers()]
            for identity, books in self.bound.items()
        }
        self.targets = take_shard(targets, shard, links)
        session.batch = sha256("\n".join(t.backend.identity for t in self.targets).encode())

    def _bind(self, targets: list[Target]) -> dict[str, list[BoundPlaybook]]:
        request, cache, bound = self.request, {}, {}
        for target in targets:
            variables = {**target.variables, **request.variables}
            if (key := repr(variables)) not in cache:
                cache[key] = [playbook.bind(variables) for playbook in request.playbooks]
            bound[target.backend.identity] = cache[key]
        used = [playbook.variables_used() for playbook in request.playbooks]
        unused = [n for n in request.variables if all(u is not None and n not in u for u in used)]
        if unused and not request.is_series:
            self.session.notes.append(
                warning(f"the playbook does not use the variable {some(unused)}", "Check its name.")
            )
        return bound

    def _receiver(self, into: str) -> Target:
        if into not in self.receivers:
            backend = self.session.locator.open(into)
            self.receivers[into] = self.known.setdefault(backend.identity, Target(backend))
        return self.receivers[into]

    def run(self) -> Result:
        return execute(self.session, self._jobs())

    def _jobs(self) -> list[Transaction]:
        links, creatable = [], set()
        for target in self.targets:
            link = [target.backend.identity]
            for playbook in self._with_receivers(target.backend):
                for into, may_create in playbook.receivers().items():
                    link.append(self._receiver(into).backend.identity)
                    creatable |= {link[-1]} if may_create else set()
            links.append(link)
        roots = connected(links)
        groups: defaultdict[str, dict[str, Target]] = defaultdict(dict)
        for identity in (name for link in links for name in link):
            groups[roots[identity]][identity] = self.known[identity]
        advice = "`create: true` lets a move make a new state." if self.receivers else None
        if self.request.is_series:
            advice = "For a new environment, run `statekit apply --mark-applied` on this folder."
        return [
            Transaction([*group.values()], self._compute, creatable, hint_if_missing=advice)
            for group in groups.values()
        ]

    def _with_receivers(self, backend: Backend) -> list[BoundPlaybook]:
        """A migration from long ago must not tie two states together for ever."""
        playbooks = [book for book in self.bound[backend.identity] if book.receivers()]
        if not playbooks or not self.request.is_series or self.request.again:
            return playbooks
        in_effect = StateHistory.of(self.session.store, backend.identity).latest.in_effect
        done = {applied.name for applied in in_effect.playbooks}
        return [playbook for playbook in playbooks if playbook.name not in done]

    def _pending(self, live: CurrentState) -> Pending:
        playbooks, store = self.bound[live.backend.identity], self.session.store
        if self.request.again or playbooks[0].name is None:
            return Pending(playbooks)
        return find_pending(playbooks, live.in_effect, store, is_series=self.request.is_series)

    def _compute(self, lives: list[CurrentState]) -> list[PlannedWrite]:
        contents = [live.data for live in lives if live.data]
        if len(contents) > 1 and len(set(contents)) < len(contents):
            raise StatekitError(
                f"{some(live.backend.location for live in lives)} hold the same bytes",
                "They may be one state under two names, so nothing moves between them.",
            )
        with Verifier(self.session, self.request.rehearsal, self.plans) as rehearsal:
            drafts, pending = self._edit(lives, rehearsal)
            by_identity = {live.backend.identity: live for live in lives}
            for identity, edited in drafts.items():
                rehearsal.run_imports(edited, by_identity[identity])
            proposals = propose(lives, drafts, imports_pending=rehearsal.leaves_imports_pending)
            books = [book for due in pending.values() for book in due.playbooks]
            allowances = [allowance for book in books for allowance in book.allowances]
            for proposal in proposals:
                identity = proposal.backend.identity
                live, draft, is_named = (
                    by_identity[identity],
                    drafts.get(identity),
                    identity in pending,
                )
                if is_named:
                    self._note_history(proposal, pending[identity])
                self.check(live, proposal)
                if draft:
                    self.observe(draft, proposal)
                    show_ids(draft, proposal.result, self.request.values)
                if draft and books and self.request.rehearsal.verify:
                    rehearsal.verify(proposal, draft, live, allowances, is_named=is_named)
        return proposals

    def _edit(
        self, lives: list[CurrentState], rehearsal: Verifier
    ) -> tuple[dict[str, Draft], dict[str, Pending]]:
        """Every draft, and what was due for each state that was named; both by identity."""
        drafts: dict[str, Draft] = {}
        pending: dict[str, Pending] = {}
        for live in lives:
            identity = live.backend.identity
            with located(live.backend.location if len(lives) > 1 else None):
                self.check(live, None)
                if live.data or len(lives) == 1:
                    drafts[identity] = Draft(live.backend.location, live.state)
                    if identity in self.bound:
                        rehearsal.attach_workspace(drafts[identity], live.backend, is_named=True)
                        pending[identity] = self._pending(live)
        for number in range(len(self.request.playbooks)):
            for identity, due in pending.items():
                if any(book is self.bound[identity][number] for book in due.playbooks):
                    self._run(self.bound[identity][number], due, drafts[identity], drafts, lives)
        for live in lives:
            if live.backend.identity in drafts.keys() - pending.keys():
                rehearsal.attach_workspace(
                    drafts[live.backend.identity], live.backend, is_named=False
                )
        return drafts, pending

    def _run(
        self,
        playbook: BoundPlaybook,
        due: Pending,
        draft: Draft,
        drafts: dict[str, Draft],
        lives: list[CurrentState],
    ) -> None:
        receiver = partial(self._receiving_draft, draft, drafts, lives)
        run_playbook(playbook, draft, receiver)
        doubt = due.doubts.get(playbook.name or "")
        if doubt and changes_its_own_result(playbook, draft, receiver):
            raise StatekitError(
                f"{playbook.name} would change its own result if it ran twice, and {doubt}",
                "If it has not been applied to this state, apply that one file with --again. "
                "If it has, record that with --mark-applied.",
            )

    def _receiving_draft(
        self, giver: Draft, drafts: dict[str, Draft], lives: list[CurrentState], into: str
    ) -> Draft:
        backend = self.receivers[into].backend
        if not any(live.backend.identity == backend.identity for live in lives):
            raise StatekitError(
                f"a move into {backend.location} was applied before, and undone from outside",
                "Apply that playbook's file on its own.",
            )
        if backend.identity not in drafts:
            if not any(
                book.receivers().get(into) for books in self.bound.values() for book in books
            ):
                raise missing(backend, "`create: true` lets a move make a new state.")
            fresh = new_state(giver.state, str(uuid.uuid4()))
            drafts[backend.identity] = Draft(backend.location, fresh)
        return drafts[backend.identity]

    def _note_history(self, proposal: PlannedWrite, due: Pending) -> None:
        proposal.result.findings[:0] = due.notes
        if self.request.is_series and due.playbooks:
            proposal.result.findings.append(note(f"runs {some(b.name for b in due.playbooks)}"))
        if proposal.after or self.request.is_series:
            proposal.playbooks = [Applied(b.name, b.fingerprint) for b in due.playbooks if b.name]
        if due.applied_in and not due.playbooks:
            proposal.applied_in = due.applied_in[-1]

    def mark_applied(self) -> Result:
        """Takes no lock, since locking would create a state that does not exist yet."""
        self.session.notes += self.session.store.warnings()
        return for_each(self.session, self.targets, self._mark, "Marking")

    def _mark(self, target: Target) -> StateResult:
        history = StateHistory.of(self.session.store, target.backend.identity)
        live = CurrentState(StoredState.read(target.backend), history)
        done = {Applied(each.name, each.fingerprint) for each in live.in_effect.playbooks}
        if not live.exists and history.latest.version.lineage:
            done = set()  # Those belong to a state that is gone, and this mark is for the next one.
        playbooks = [
            Applied(b.name or "", b.fingerprint) for b in self.bound[live.backend.identity]
        ]
        proposal = PlannedWrite.unchanged(live)
        proposal.playbooks = [playbook for playbook in playbooks if playbook not in done]
        if proposal.playbooks:
            file_mark(self.session, proposal, history)
        names = some(playbook.name for playbook in proposal.playbooks) or "nothing new"
        proposal.result.findings.append(note(f"marked as applied: {names}"))
        return proposal.result
