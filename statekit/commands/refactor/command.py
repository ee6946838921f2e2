"""The course of every refactoring: work it out, prove it, show it, ask, and write it."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from statekit.commands.refactor import working_tree
from statekit.commands.refactor.callers import Callers
from statekit.commands.refactor.ending import (
    RefactorOptions,
    conclude,
    described,
    sensitive_variables,
)
from statekit.commands.refactor.facts import PlannedFacts
from statekit.commands.refactor.migration import earlier_playbooks, next_commands, playbook_file
from statekit.commands.refactor.new_state import require_a_new_state
from statekit.commands.refactor.proof import Proved, prove
from statekit.commands.refactor.roots import (
    Environment,
    find_roots,
    rules_out_blocks,
    runs_an_old_release,
    with_states,
)
from statekit.config.module import Code, Module, dotted, has_objects
from statekit.diff.secrets import Secrets
from statekit.errors import Diagnostic, Problems, StatekitError, note, some, warning
from statekit.locate.targets import Selection
from statekit.playbook.document import parse_document
from statekit.playbook.loader import to_playbook
from statekit.refactor.context import Context, Facts, Root
from statekit.refactor.repository import Repository
from statekit.refactor.rewrite import FileChange, Rewrite
from statekit.results import Result, weakest_verdict
from statekit.services import Notes, Services

Refactoring = Callable[[Context], Rewrite]


def refactor(
    services: Services,
    selection: Selection,
    options: RefactorOptions,
    refactoring: Refactoring,
    confirm: Callable[[Result], bool],
) -> Result:
    run = _Run(services, selection, options)
    rewrite = run.work_out(refactoring)
    files = rewrite.files()
    playbook = (
        playbook_file(rewrite.title, rewrite.steps, options.playbook) if rewrite.steps else None
    )
    run.check(rewrite, files)
    rewrite.notes += earlier_playbooks(rewrite)
    changes = [*files, playbook] if playbook else files
    working_tree.require_writable(changes)
    result = run.prove(rewrite, changes, playbook)
    return conclude(result, changes, run.context.code, options, confirm)


class _Run:
    def __init__(self, services: Services, selection: Selection, options: RefactorOptions) -> None:
        self.services, self.options, code = services, options, Code()
        self.notes: Notes = []
        roots, self.environments = find_roots(
            services, selection, options.terraform, code, self.notes, needs_states=options.verify
        )
        folders = [root.folder for root in roots]
        folders += [module.folder for root in roots for module in root.module.tree.values()]
        self.context = Context(
            code,
            roots,
            Repository(folders, Path(services.store.location).absolute(), selection.exclude),
            PlannedFacts(services, self.environments) if options.verify else Facts(),
            options.terraform.arguments,
            may_use_blocks=options.playbook is None,
        )
        self.callers = Callers(self.context)
        if options.verify and not selection.is_given:
            self._require_a_root(roots[0])

    def _require_a_root(self, root: Root) -> None:
        is_applied = any(each.backend.exists() for each in self.environments)
        if not is_applied and (callers := self.callers.of([root.module])):
            names = some(map(os.path.relpath, callers))
            raise StatekitError(
                f"this is a module, with no state. It is used by {names}",
                "Name those roots with --state, and begin the address with the module's call.",
                code="other-callers",
            )

    def _roots_using(self, modules: set[Module]) -> list[Root]:
        return [r for r in self.context.roots if not modules.isdisjoint(r.module.tree.values())]

    def _environments_of(self, roots: Sequence[Root]) -> list[Environment]:
        return [each for each in self.environments if each.root in roots]

    def work_out(self, refactoring: Refactoring) -> Rewrite:
        """Again without `moved` blocks, if it reaches a root that is too old for them."""
        rewrite = refactoring(self.context)
        roots = self._roots_using(rewrite.moves_objects_of)
        if not (rewrite.uses_blocks and roots):
            return rewrite
        is_old = partial(runs_an_old_release, self.services)
        if (
            any(rules_out_blocks(root.module) for root in roots)
            or self.callers.any_rules_out_blocks(rewrite.moves_objects_of)
            or any(self.services.workers.map(is_old, self._environments_of(roots), "Reading"))
        ):
            self.context.may_use_blocks = False
            self.notes.append(
                note("the moves are a playbook, since `moved` blocks need Terraform 1.1")
            )
            return refactoring(self.context)
        return rewrite

    def check(self, rewrite: Rewrite, files: list[FileChange]) -> None:
        problems = Problems()
        with problems:
            self.callers.require_covered(rewrite)
        with problems:
            self.callers.require_no_links(files)
        with problems:
            self.callers.require_no_use_in_units(rewrite)
        problems.raise_any()
        for environment in self.environments if rewrite.new_root else ():
            require_a_new_state(self.services, environment, rewrite, files)

    def prove(
        self, rewrite: Rewrite, changes: list[FileChange], playbook: FileChange | None
    ) -> Result:
        edited = {module for module, _ in rewrite.subjects}
        roots = self._roots_using(edited)
        environments, proofs = self._environments_of(roots), list[Proved]()
        if self.options.verify:
            environments = with_states(environments)
            proofs = self._proofs(rewrite, changes, playbook, environments)
        secrets = Secrets()
        secrets.add_spelt(value for proof in proofs for value in proof.secrets)
        sensitive = sensitive_variables(self.context.modules)
        sensitive |= {new for (_, name), new in rewrite.renamed.items() if name[1] in sensitive}
        states = [proof.result for proof in proofs]
        result = Result([*states], verdict=weakest_verdict([*states]))
        result.diagnostics = [*self.notes, *rewrite.notes, *self._unproved(rewrite, edited, proofs)]
        path = playbook.path if playbook else None
        changes_calls = (
            any(name[0] == "module" for _, name in rewrite.subjects) or rewrite.adds_a_call
        )
        result.details = {
            "files": described(changes, sensitive, secrets),
            "next": list(
                next_commands(
                    self.services, rewrite, roots, environments, path, changes_calls=changes_calls
                )
            ),
        }
        if path:
            result.details["playbook_file"] = os.path.relpath(path)
        return result

    def _proofs(
        self,
        rewrite: Rewrite,
        changes: list[FileChange],
        file: FileChange | None,
        environments: list[Environment],
    ) -> list[Proved]:
        text = file.after.decode() if file and file.after else None
        playbook = to_playbook(parse_document(text, file.path.name)) if file and text else None
        files, problems = {each.path: each.after for each in changes}, Problems()

        def attempt(environment: Environment) -> Proved | None:
            with problems:
                return prove(self.services, rewrite, files, playbook, environment)
            return None

        proofs = self.services.workers.map(attempt, environments, "Proving")
        problems.raise_any()
        return [proof for proof in proofs if proof]

    def _unproved(
        self, rewrite: Rewrite, edited: set[Module], proofs: list[Proved]
    ) -> Iterator[Diagnostic]:
        if not proofs:
            return
        exercised = {block for proof in proofs for block in proof.exercised}
        idle = [
            dotted(n) for m, n in rewrite.subjects if has_objects(n) and (m, n) not in exercised
        ]
        if idle:
            text = f"no plan has an instance of {some(idle)}, so that code is not proved"
            yield warning(text, "Name a root or a workspace that has one.")
        planned = {(each.root, each.backend.workspace) for each in self.environments}
        left = [
            f"{os.path.relpath(root.folder)}?workspace={name}"
            for root in self._roots_using(edited)
            for name in root.workspaces
            if (root, name) not in planned and name != "default"
        ]
        if others := [*left, *map(os.path.relpath, self.callers.of(edited))]:
            needs = (
                "The `moved` blocks cover them."
                if not rewrite.steps
                else "They need the playbook too."
            )
            hint = needs if rewrite.moves_objects_of else None
            yield warning(
                f"these use the edited code, and were not planned: {some(others, 30)}", hint
            )
