"""The commands that put a whole state in place, undo a run, or handle locks."""

from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    AllowPlaintext,
    DryRun,
    LockTimeout,
    Showing,
    StateArguments,
    States,
    Writing,
    Yes,
    argument,
    flag,
)
from statekit.errors import StatekitError


def rollback(
    console: Console,
    states: States,
    writing: Writing,
    showing: Showing,
    identifier: Annotated[
        str | None,
        argument("[ID]", "A run, a backup, a snapshot or @SERIAL. Default: statekit's last edit."),
    ] = None,
    to_version: Annotated[
        str | None, flag("--to-version", "A version that the backend kept.", metavar="VERSION")
    ] = None,
    tag: Annotated[str | None, flag("--tag", "Every run with this tag.", metavar="TAG")] = None,
    force: Annotated[
        bool, flag("--force", "Even if that forgets or doubles objects, or loses later writes.")
    ] = False,
    other_lineage: Annotated[bool, flag("--other-lineage", "Even over a different state.")] = False,
    dry_run: DryRun = False,
) -> int:
    """Undo a run, or put an earlier state back.

    The earlier state is written as a new version, with a higher serial.

    Example: statekit rollback 20260301-142210-9f3a1c
    """
    from statekit.commands.rollback.command import RollbackOptions, rollback

    services, options, run = console.start(states, writing, dry_run=dry_run)
    choices = RollbackOptions(force, other_lineage, showing.values())
    selection = states.selection()
    result = rollback(services, options, run, selection, choices, identifier, tag, to_version)
    return console.report_write(options, result)


def revert(
    console: Console,
    run_id: Annotated[str, argument("RUN", "From `statekit history`.")],
    states: States,
    writing: Writing,
    dry_run: DryRun = False,
) -> int:
    """Undo a run, and keep what Terraform wrote since.

    It can undo moves and provider changes.

    Example: statekit revert 20260301-142210-9f3a1c
    """
    from statekit.commands.revert.command import revert

    services, options, run = console.start(states, writing, dry_run=dry_run)
    return console.report_write(options, revert(services, options, run, states.selection(), run_id))


def recover(
    console: Console,
    states: States,
    run_id: Annotated[str | None, argument("[RUN]", "Default: every run known to be dead.")] = None,
    abandon: Annotated[bool, flag("--abandon", "Close a run that cannot be finished.")] = False,
    yes: Yes = False,
    lock_timeout: LockTimeout = None,
) -> int:
    """Finish or close interrupted runs, and free their locks.

    Example: statekit recover
    """
    from statekit.commands.recover import recover

    services, options, run = console.start(states, Writing(yes, lock_timeout))
    return console.report(
        recover(services, options, run, states.selection(), run_id, abandon=abandon)
    )


def copy(
    console: Console,
    places: Annotated[list[str], argument("FROM TO", "Two states, or two prefixes.")],
    states: States,
    writing: Writing,
    force: Annotated[bool, flag("--force", "Replace a state, after taking a snapshot.")] = False,
    allow_plaintext: AllowPlaintext = False,
    dry_run: DryRun = False,
) -> int:
    """Copy a state to another place or backend.

    Given two prefixes, it copies every state under the first.

    Example: statekit copy 's3://acme-state/app.tfstate' gitlab://acme/infra/app
    """
    from statekit.commands.copy import copy

    selection = states.selection(places[:-1])
    if len(selection.locations) != 1 or selection.fleet:
        raise StatekitError("copy takes one source and one destination", "For many, name a prefix.")
    services, options, run = console.start(states, writing, dry_run=dry_run)
    return console.report_write(
        options,
        copy(
            services,
            options,
            run,
            selection,
            places[-1],
            force=force,
            allow_plaintext=allow_plaintext,
        ),
    )


def freeze(
    console: Console,
    reason: Annotated[str, flag("--reason", "Shown to whoever meets the lock.", metavar="TEXT")],
    states: States,
    locations: StateArguments = None,
    lock_timeout: LockTimeout = None,
    yes: Yes = False,
) -> int:
    """Hold remote states' locks for a maintenance window.

    Example: statekit freeze envs/prod --reason 'upgrade to 1.15'
    """
    from statekit.commands.freeze import freeze

    services, options, _ = console.start(states, Writing(yes, lock_timeout))
    return console.report(
        freeze(services, states.selection(locations), reason, options.lock_timeout)
    )


def unfreeze(
    console: Console, states: States, locations: StateArguments = None, yes: Yes = False
) -> int:
    """End a freeze.

    Example: statekit unfreeze envs/prod
    """
    from statekit.commands.freeze import unfreeze

    services, _, _ = console.start(states, Writing(yes))
    return console.report(unfreeze(services, states.selection(locations)))


def unlock(
    console: Console,
    lock_id: Annotated[str, flag("--id", "The lock's exact ID.", metavar="ID")],
    states: States,
    locations: StateArguments = None,
    yes: Yes = False,
) -> int:
    """Free a stale lock, whoever took it.

    Example: statekit unlock envs/prod --id 5c1f0d0e-7b7e-4a52-9d0c-2f6f4b1f8a11
    """
    from statekit.commands.freeze import unlock

    services, _, _ = console.start(states, Writing(yes))
    return console.report(unlock(services, states.selection(locations), lock_id))
