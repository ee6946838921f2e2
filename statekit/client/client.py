"""A method for each command. Each imports its command when it is called, for a quick start."""

import builtins
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Unpack

from statekit.backends.lock import timestamp
from statekit.client import keywords
from statekit.client.calls import BaseClient, command
from statekit.client.failures import public_errors
from statekit.client.keywords import (
    Copying,
    Editing,
    Examining,
    Given,
    Location,
    Locations,
    Planning,
    Pushing,
    Refactoring,
    RollingBack,
    Selecting,
    Texts,
    Viewing,
    WritingMany,
    as_text,
    path,
    selection,
    texts,
)
from statekit.client.state import State
from statekit.commands.apply.request import Request
from statekit.commands.search import Search
from statekit.errors import StatekitError, located
from statekit.files import read_text
from statekit.locate.targets import locations_beneath
from statekit.playbook.loader import Loaded, load_playbooks, load_steps
from statekit.playbook.model import Playbook
from statekit.results import Result
from statekit.store.retention import Policy
from statekit.store.stored_state import StoredState
from statekit.write.context import Allow, Run, WriteOptions

if TYPE_CHECKING:
    from statekit.commands.refactor.ending import RefactorOptions
    from statekit.refactor.context import Context
    from statekit.refactor.rewrite import Rewrite

Steps = Sequence[Mapping[str, Any]]  # As under `steps` in a playbook's file.
Variables = Mapping[str, Any] | None


class Client(BaseClient):
    """statekit's commands, for a program. A method never asks, and raises if its command fails.

    `state` is one location or several, and by default the current folder. The other keywords are
    the command's flags."""

    # The main job.

    @command
    def backup(
        self,
        state: Locations = (),
        *,
        tag: Texts = (),
        allow_plaintext: bool = False,
        **options: Unpack[Selecting],
    ) -> Result:
        """Stores the exact bytes. `rollback(result.run)` restores them."""
        from statekit.commands.backup import backup

        chosen = WriteOptions(allow_plaintext=allow_plaintext)
        return backup(
            Run("backup", self._services(), chosen, texts(tag)), selection(state, options)
        )

    @command
    def plan(
        self,
        playbook: Location | Steps,
        state: Locations = (),
        *,
        variables: Variables = None,
        again: bool = False,
        out: Location | None = None,
        format: str | None = None,
        **options: Unpack[Planning],
    ) -> Result:
        """What `apply` would change, with the same proof. Takes no lock and writes no state.

        With `format="hcl"`, `details["blocks"]` has the blocks for each state's location."""
        from statekit.commands.apply.command import plan

        as_hcl = _is_hcl(format)
        request = Request(*_loaded(playbook), as_text(variables or {}), again)
        run = self._writing("plan", {**options, "dry_run": True})
        return plan(run, selection(state, options), request, path(out), as_hcl=as_hcl)

    @command
    def apply(
        self,
        playbook: Location | Steps | None = None,
        state: Locations = (),
        *,
        variables: Variables = None,
        again: bool = False,
        plan: Location | None = None,
        mark_applied: bool = False,
        resume: bool = False,
        **options: Unpack[Editing],
    ) -> Result:
        """Runs a playbook or a saved plan. `rollback(result.run)` undoes it."""
        from statekit.commands.apply.command import apply, mark
        from statekit.commands.apply.saved_plan import apply_saved

        if (playbook is None) == (plan is None):
            raise StatekitError("apply takes either a playbook or --plan FILE", "Give one of them.")
        run, states = (
            self._writing("apply", {**options, "resume": resume}),
            selection(state, options),
        )
        if playbook is None:
            if variables or states != selection((), {}) or again or mark_applied:
                raise StatekitError(
                    "a saved plan already fixes its states and variables",
                    "Leave those flags out, or plan again with them.",
                )
            return apply_saved(run, Path(plan or ""))
        if mark_applied and options.get("verify") in (True, "all"):
            hint = "Mark the playbook first. `plan --verify` then checks the state."
            raise StatekitError("--mark-applied runs no plan, so it cannot take --verify", hint)
        request = Request(*_loaded(playbook), as_text(variables or {}), again)
        return (mark if mark_applied else apply)(run, states, request)

    @command
    def rollback(
        self,
        id: str | EllipsisType = ...,
        state: Locations = (),
        *,
        tag: str | None = None,
        to_version: str | None = None,
        **options: Unpack[RollingBack],
    ) -> Result:
        """Restores a run, a backup, a snapshot or `@SERIAL`. With no ID, undoes the last edit."""
        from statekit.commands.rollback.command import rollback

        run = self._undoing("rollback", options, force_gives=Allow.FORGET)
        return rollback(run, selection(state, options), None if id is ... else id, tag, to_version)

    # Looking at a state.

    def load(self, state: Location = ".") -> State:
        """Reads one state from any location."""
        with public_errors():
            backend = self._services().locator.open(os.fspath(state))
            with located(backend.location):
                return State(backend.location, StoredState.read(backend).state)

    def states(
        self, prefix: Location, *, include: Texts = (), exclude: Texts = ()
    ) -> builtins.list[str]:
        """The states under a prefix or a folder, each as a location that the other methods take."""
        with public_errors():
            services, text = self._services(), os.fspath(prefix)
            given = {"recursive": True, "include": include, "exclude": exclude}
            targets = services.targets(selection(text, given), [])
            return locations_beneath(text, targets, services.locator)

    @command
    def list(
        self,
        state: Locations = (),
        *,
        match: Texts = (),
        id: Texts = (),
        where: str | None = None,
        provider: str | None = None,
        **options: Unpack[Selecting],
    ) -> Result:
        from statekit.commands.list_addresses import list_addresses

        search = Search.of(texts(id), where, provider)
        return list_addresses(self._services(), selection(state, options), texts(match), search)

    @command
    def show(
        self,
        address: str | None = None,
        state: Locations = (),
        *,
        id: Texts = (),
        where: str | None = None,
        provider: str | None = None,
        show_secrets: bool = False,
        **options: Unpack[Selecting],
    ) -> Result:
        from statekit.commands.show import show

        states, search = selection(state, options), Search.of(texts(id), where, provider)
        return show(self._services(), states, address, search, with_secrets=show_secrets)

    @command
    def diff(self, state: Locations, *, all: bool = False, **options: Unpack[Viewing]) -> Result:
        """`state` is a list of two states, or of two prefixes."""
        from statekit.commands.diff import DiffOptions, diff

        chosen = DiffOptions(keywords.values(options), all)
        return diff(self._services(), selection(state, options), chosen)

    @command
    def graph(
        self, state: Locations = (), *, depth: int = 1, **options: Unpack[Selecting]
    ) -> Result:
        from statekit.commands.graph import graph

        return graph(self._services(), selection(state, options), depth)

    @command
    def inventory(
        self,
        state: Locations = (),
        *,
        provider: str | None = None,
        type: str | None = None,
        terraform: str | None = None,
        by: str | None = None,
        **options: Unpack[Selecting],
    ) -> Result:
        """`details["inventory"]` has the rows."""
        from statekit.commands.inventory import Question, inventory

        question = Question.of(provider, type, terraform, by)
        return inventory(self._services(), selection(state, options), question)

    @command
    def doctor(
        self,
        state: Locations = (),
        *,
        fix: bool = False,
        playbook: Location | None = None,
        **options: Unpack[Examining],
    ) -> Result:
        """With `playbook`, `details["playbook_file"]` says that a cure was written there."""
        from statekit.commands.doctor.examination import examine

        run, terraform = self._locking("doctor", options), keywords.terraform_options(options)
        return examine(run, selection(state, options), terraform, path(playbook), fix=fix)

    @command
    def validate(
        self, name: Locations = (), *, variables: Variables = None, **options: Unpack[Selecting]
    ) -> Result:
        """Takes states and playbooks."""
        from statekit.commands.validate import validate

        return validate(self._services(), selection(name, options), as_text(variables or {}))

    @command
    def pull(
        self, state: Locations = (), *, output: Location | None = None, **options: Unpack[Selecting]
    ) -> Result:
        """Without `output`, `details["content"]` has the exact bytes."""
        from statekit.commands.pull import pull

        return pull(self._services(), selection(state, options), path(output))

    # One change, with no playbook.

    @command
    def mv(
        self,
        source: str,
        target: str,
        state: Locations = (),
        *,
        into: Location | None = None,
        create: bool = False,
        **options: Unpack[Editing],
    ) -> Result:
        if create and into is None:
            raise StatekitError("--create goes with --into", "Name the state that receives.")
        if into == "":
            raise StatekitError("--into is empty", "Check for a variable that is not set.")
        fields = {
            "from": source,
            "to": target,
            "into": into and os.fspath(into),
            "create": str(create),
        }
        return self._one_step("mv", "move", fields, state, options)

    @command
    def rm(self, pattern: Texts, state: Locations = (), **options: Unpack[Editing]) -> Result:
        return self._one_step("rm", "remove", {"address": texts(pattern)}, state, options)

    @command
    def untaint(self, pattern: Texts, state: Locations = (), **options: Unpack[Editing]) -> Result:
        fields = {"address": texts(pattern)}
        return self._one_step("untaint", "untaint", fields, state, options, is_repair=True)

    @command
    def replace_provider(
        self,
        source: str,
        target: str,
        state: Locations = (),
        *,
        only: Texts = (),
        alias: str | None = None,
        module: str | None = None,
        **options: Unpack[Editing],
    ) -> Result:
        fields = {
            "from": source,
            "to": target,
            "only": texts(only) or None,
            "alias": alias,
            "module": module,
        }
        return self._one_step("replace-provider", "replace_provider", fields, state, options)

    @command
    def upgrade(
        self,
        state: Locations = (),
        *,
        to: str,
        provider: Mapping[str, str] | None = None,
        resume: bool = False,
        **options: Unpack[Editing],
    ) -> Result:
        fields = {"to": to, "providers": dict(provider or {})}
        return self._one_step("upgrade", "upgrade", fields, state, {**options, "resume": resume})

    @command
    def downgrade(self, state: Locations = (), *, to: str, **options: Unpack[Editing]) -> Result:
        return self._one_step("downgrade", "downgrade", {"to": to}, state, options)

    @command
    def edit(
        self, address: str | None = None, state: Locations = (), **options: Unpack[Pushing]
    ) -> Result:
        """Runs $VISUAL or $EDITOR."""
        from statekit.commands.edit.command import Dialogue, edit

        run = self._writing("edit", options, is_repair=True)
        return edit(
            run, selection(state, {}), address, Dialogue(self._tell, self._wants_another_edit)
        )

    @command
    def push(self, file: Location, state: Locations = (), **options: Unpack[Pushing]) -> Result:
        from statekit.commands.push import push

        return push(
            self._writing("push", options, is_repair=True), selection(state, {}), Path(file)
        )

    @command
    def copy(
        self,
        source: Locations,
        destination: Location,
        *,
        move: bool = False,
        from_backup: bool = False,
        as_of: datetime | None = None,
        **options: Unpack[Copying],
    ) -> Result:
        """With `move`, `details["backends"]` has the `backend` block for each new location."""
        from statekit.commands.copy.command import copy
        from statekit.commands.copy.from_backup import copy_from_backup

        states, place = selection(source, options), os.fspath(destination)
        if len(states.locations) != 1 or states.fleet:
            raise StatekitError(
                "copy takes one source and one destination", "For many, name a prefix."
            )
        if as_of and not from_backup:
            raise StatekitError("--as-of goes with --from-backup", "Add that flag.")
        if move and from_backup:
            raise StatekitError("--move does not go with --from-backup", "Leave one out.")
        run = self._undoing("copy", options, force_gives=Allow.FORGET | Allow.OTHER_LINEAGE)
        if from_backup:
            return copy_from_backup(run, states, place, timestamp(as_of) if as_of else None)
        return copy(run, states, place, move=move)

    # Getting a playbook.

    @command
    def suggest(
        self,
        state: Locations = (),
        *,
        into: Locations = (),
        dir: Location | None = None,
        tf_arg: Texts = (),
        plan_json: Location | None = None,
        identity: Mapping[str, str] | None = None,
        accept: Texts = (),
        format: str | None = None,
        **options: Unpack[Selecting],
    ) -> Result:
        """`details["playbook"]` has the playbook's text. With `format="hcl"`, `details["blocks"]`
        has the same as blocks."""
        from statekit.address.pattern import parse_pattern
        from statekit.commands.suggest.command import SuggestOptions, suggest
        from statekit.commands.suggest.plan_file import suggest_from_file

        if plan_json and (into or accept):
            flag = "--into" if into else "--accept"
            raise StatekitError(f"{flag} takes plans of its own", "Leave out --plan-json.")
        as_hcl = _is_hcl(format)
        if plan_json:
            return suggest_from_file(Path(plan_json), identity or {}, as_hcl=as_hcl)
        patterns = [parse_pattern(text, bare_keys=True) for text in texts(accept)]
        terraform = keywords.terraform_options({"dir": dir, "tf_arg": tf_arg})
        states = selection(state, options)
        states = selection(dir, options) if dir and not states.is_given else states
        return suggest(
            self._services(),
            states,
            SuggestOptions(terraform, identity or {}, texts(into), patterns, as_hcl),
        )

    @command
    def playbooks(self, name: str | None = None) -> Result:
        """`details["playbooks"]` lists the ready ones, or `details["playbook"]` has one's text."""
        from statekit.commands.playbooks import playbooks

        return playbooks(name)

    @command
    def convert_tfmigrate(self, source: Location, *, out: Location | None = None) -> Result:
        """`details["files"]` has the playbooks. They are written only with `out`."""
        from statekit.commands.convert.tfmigrate import convert

        return convert(Path(source), path(out)).concluded(write=out is not None)

    @command
    def convert_terragrunt(
        self, source: Location, *, shared: Texts = (), dry_run: bool = False
    ) -> Result:
        from statekit.commands.convert.terragrunt import convert

        conversion = convert(Path(source), texts(shared))
        if not self._confirm_files(conversion, os.fspath(source), dry_run=dry_run):
            raise StatekitError("cancelled, and nothing was changed")
        return conversion.concluded(write=not dry_run)

    # Changing the code and the state together.

    def _refactor(
        self, refactoring: "Callable[[Context], Rewrite]", state: Locations, given: Given
    ) -> Result:
        from statekit.commands.refactor.command import refactor

        states, options = selection(state, given), _refactor_options(given)
        return refactor(self._services(), states, options, refactoring, self._confirm_refactoring)

    @command
    def refactor_upgrade(
        self,
        state: Locations = (),
        *,
        to: str,
        provider: Mapping[str, str] | None = None,
        module_source: Texts = (),
        check: bool = False,
        resume: bool = False,
        **options: Unpack[Refactoring],
    ) -> Result:
        """With `check`, `diagnostics` has all that is left to do. It raises if any is refused."""
        from statekit.commands.refactor.upgrade import UpgradeRequest, upgrade

        request = UpgradeRequest(to, provider or {}, texts(module_source), check)
        states, chosen = selection(state, options), _refactor_options({**options, "resume": resume})
        return upgrade(self._services(), states, chosen, request, self._confirm_refactoring)

    @command
    def refactor_rename(
        self, source: str, target: str, *, state: Locations = (), **options: Unpack[Refactoring]
    ) -> Result:
        from statekit.refactor.rename import rename

        return self._refactor(lambda context: rename(context, source, target), state, options)

    @command
    def refactor_for_each(
        self,
        address: str,
        *,
        key: str | None = None,
        state: Locations = (),
        **options: Unpack[Refactoring],
    ) -> Result:
        from statekit.refactor.for_each import for_each

        return self._refactor(lambda context: for_each(context, address, key), state, options)

    @command
    def refactor_extract(
        self,
        patterns: Texts,
        *,
        module: str,
        to: Location | None = None,
        state: Locations = (),
        **options: Unpack[Refactoring],
    ) -> Result:
        from statekit.refactor.extract import extract

        blocks, folder = texts(patterns), path(to)
        return self._refactor(lambda c: extract(c, blocks, module, folder), state, options)

    @command
    def refactor_split(
        self,
        patterns: Texts,
        *,
        into: Location,
        backend_config: Texts = (),
        state: Locations = (),
        **options: Unpack[Refactoring],
    ) -> Result:
        from statekit.refactor.split import split
        from statekit.terraform.arguments import backend_settings

        flags = [f"-backend-config={each}" for each in texts(backend_config)]
        blocks, settings = texts(patterns), backend_settings(flags, Path())
        return self._refactor(lambda c: split(c, blocks, Path(into), settings), state, options)

    # What happened, and the ways back.

    @command
    def log(
        self,
        pattern: str | None = None,
        state: Locations = (),
        *,
        since: datetime | None = None,
        limit: int | None = None,
        **options: Unpack[Viewing],
    ) -> Result:
        from statekit.commands.log.command import LogOptions, log

        start = timestamp(since) if since else ""
        chosen = LogOptions(pattern, start, limit, keywords.values(options))
        return log(self._services(), selection(state, options), chosen)

    @command
    def history(
        self,
        state: Locations = (),
        *,
        run: str | None = None,
        limit: int | None = None,
        **options: Unpack[Viewing],
    ) -> Result:
        """The runs of each state or, with `run`, what that one changed."""
        from statekit.commands.history import history, history_of_run

        services, states = self._services(), selection(state, options)
        if run is None:
            return history(services, states, limit)
        return history_of_run(services, states, run, keywords.values(options))

    @command
    def versions(
        self, state: Locations = (), *, limit: int = 50, **options: Unpack[Selecting]
    ) -> Result:
        from statekit.commands.versions import versions

        return versions(self._services(), selection(state, options), limit)

    @command
    def restore(
        self,
        pattern: Texts,
        state: Locations = (),
        *,
        source: Location,
        replace: bool = False,
        other_lineage: bool = False,
        **options: Unpack[Editing],
    ) -> Result:
        """`source` is the command's --from."""
        fields = {"address": texts(pattern), "from": os.fspath(source)}
        fields |= {"replace": str(replace), "other_lineage": str(other_lineage)}
        return self._one_step("restore", "restore", fields, state, options, is_repair=True)

    @command
    def revert(self, run: str, state: Locations = (), **options: Unpack[WritingMany]) -> Result:
        from statekit.commands.revert.command import revert

        return revert(self._undoing("revert", options), selection(state, options), run)

    @command
    def recover(
        self,
        run: str | None = None,
        state: Locations = (),
        *,
        abandon: bool = False,
        lock_timeout: float = 0,
        **options: Unpack[Selecting],
    ) -> Result:
        from statekit.write.recover import recover

        own = self._locking("recover", {"lock_timeout": lock_timeout})
        return recover(own, selection(state, options), run, abandon=abandon)

    @command
    def snapshots_list(self, state: Locations = (), **options: Unpack[Selecting]) -> Result:
        """With no state, this and the next two take the whole store."""
        from statekit.commands.snapshots import list_snapshots

        return list_snapshots(self._services(), selection(state, options))

    @command
    def snapshots_verify(
        self, state: Locations = (), *, max_age: float | None = None, **options: Unpack[Selecting]
    ) -> Result:
        """`max_age` is in seconds."""
        from statekit.commands.drill import verify_snapshots

        return verify_snapshots(self._services(), selection(state, options), max_age)

    @command
    def snapshots_prune(
        self,
        state: Locations = (),
        *,
        keep_last: int | None = None,
        keep_within: float | None = None,
        keep_tag: Texts = (),
        dry_run: bool = False,
        **options: Unpack[Selecting],
    ) -> Result:
        """`keep_within` is in seconds."""
        from statekit.commands.snapshots import prune

        policy = Policy(keep_last, keep_within, texts(keep_tag))
        return prune(self._services(), selection(state, options), policy, dry_run=dry_run)

    @command
    def snapshots_delete(self, id: Texts) -> Result:
        from statekit.commands.snapshots import delete

        return delete(self._services(), texts(id))

    @command
    def purge(
        self,
        state: Locations = (),
        *,
        secret: str | None = None,
        secret_file: Location | None = None,
        unencrypted: bool = False,
        dry_run: bool = False,
        allow_plaintext: bool = False,
        **options: Unpack[Selecting],
    ) -> Result:
        """Takes one of `secret`, `secret_file` and `unencrypted`."""
        from statekit.commands.purge.command import purge
        from statekit.commands.purge.secret import Secret

        if (secret is not None) + (secret_file is not None) + unencrypted != 1:
            raise StatekitError("purge takes either a secret or --unencrypted", "Give one of them.")
        if secret_file is not None:
            secret = read_text(Path(secret_file), "secret")
        run = self._locking("purge", {"dry_run": dry_run, "allow_plaintext": allow_plaintext})
        wanted = None if secret is None else Secret(secret)
        return purge(run, selection(state, options), wanted, self._tell)

    # Locks.

    @command
    def freeze(
        self,
        state: Locations = (),
        *,
        reason: str,
        lock_timeout: float = 0,
        **options: Unpack[Selecting],
    ) -> Result:
        from statekit.commands.freeze import freeze

        return freeze(self._services(), selection(state, options), reason, lock_timeout)

    @command
    def unfreeze(self, state: Locations = (), **options: Unpack[Selecting]) -> Result:
        from statekit.commands.freeze import unfreeze

        return unfreeze(self._services(), selection(state, options))

    @command
    def unlock(self, state: Locations = (), *, id: str, **options: Unpack[Selecting]) -> Result:
        from statekit.commands.freeze import unlock

        return unlock(self._services(), selection(state, options), id)

    def _locking(self, name: str, given: Given) -> Run:
        return Run(name, self._services(), keywords.lock_options(given))

    def _writing(
        self,
        name: str,
        given: Given,
        *,
        is_repair: bool = False,
        allow: Allow = Allow.NOTHING,
        force_gives: Allow = Allow.NOTHING,
    ) -> Run:
        options = keywords.write_options(
            given, is_repair=is_repair, allow=allow, force_gives=force_gives
        )
        return Run(name, self._services(), options, texts(given.get("tag")))

    def _undoing(self, name: str, given: Given, force_gives: Allow = Allow.NOTHING) -> Run:
        """What such a command writes was in use before, so a mere risk does not refuse it."""
        return self._writing(
            name, given, is_repair=True, allow=Allow.NO_VERIFY, force_gives=force_gives
        )

    def _one_step(
        self,
        name: str,
        step: str,
        fields: Mapping[str, Any],
        state: Locations,
        given: Given,
        *,
        is_repair: bool = False,
    ) -> Result:
        from statekit.commands.apply.command import apply

        request = Request([Playbook.of_command(step, fields)])
        return apply(
            self._writing(name, given, is_repair=is_repair), selection(state, given), request
        )


def _refactor_options(given: Given) -> "RefactorOptions":
    from statekit.commands.refactor.ending import RefactorOptions

    if given.get("format") not in (None, "patch"):
        raise StatekitError(f"`format` is {given['format']!r}", 'Give "patch", or leave it out.')
    return RefactorOptions(
        keywords.terraform_options(given),
        path(given.get("playbook")),
        given.get("verify") is not False,
        given.get("dry_run", False),
        as_patch=bool(given.get("format")),
    )


def _loaded(playbook: Location | Steps) -> Loaded:
    if isinstance(playbook, str | os.PathLike):
        return load_playbooks(os.fspath(playbook))
    return load_steps(as_text(playbook))


def _is_hcl(format: str | None) -> bool:
    if format not in (None, "hcl"):
        raise StatekitError(f"`format` is {format!r}", 'Give "hcl", or leave it out.')
    return bool(format)
