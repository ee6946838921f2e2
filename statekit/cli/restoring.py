"""The commands that put a whole state in place, undo a run, or handle locks."""

from datetime import datetime
from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    LockTimeout,
    Permissions,
    Showing,
    StateArguments,
    States,
    Verifying,
    Writing,
    Yes,
    argument,
    flag,
    keywords,
    parse_time,
)
from statekit.cli.ways_back import refuse_the_wrong_way


def rollback(
    console: Console,
    states: States,
    writing: Writing,
    permissions: Permissions,
    verifying: Verifying,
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
) -> int:
    """Undo a run, or put an earlier state back.

    The earlier state is written as a new version, with a higher serial.

    Example: statekit rollback 20260301-142210-9f3a1c
    """
    refuse_the_wrong_way("rollback", identifier)
    result = console.writer(states.jobs, yes=writing.yes, dry_run=writing.dry_run).rollback(
        ... if identifier is None else identifier,
        states.named(),
        tag=tag,
        to_version=to_version,
        force=force,
        **keywords(states, writing, permissions, verifying, showing),
    )
    return console.report_write(result, writing)


def revert(
    console: Console,
    run_id: Annotated[str, argument("RUN", "From `statekit log`.")],
    states: States,
    writing: Writing,
    verifying: Verifying,
) -> int:
    """Undo a run, and keep what Terraform wrote since.

    It can undo moves and provider changes.

    Example: statekit revert 20260301-142210-9f3a1c
    """
    refuse_the_wrong_way("revert", run_id)
    result = console.writer(states.jobs, yes=writing.yes, dry_run=writing.dry_run).revert(
        run_id, states.named(), **keywords(states, writing, verifying)
    )
    return console.report_write(result, writing)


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
    refuse_the_wrong_way("recover", run_id)
    client = console.writer(states.jobs, yes=yes)
    result = client.recover(
        run_id, states.named(), abandon=abandon, lock_timeout=lock_timeout or 0, **states.keywords()
    )
    return console.report(result)


def copy(
    console: Console,
    places: Annotated[list[str], argument("FROM TO", "Two states, or two prefixes.")],
    states: States,
    writing: Writing,
    permissions: Permissions,
    verifying: Verifying,
    force: Annotated[
        bool, flag("--force", "Replace a state, whatever is lost, after a snapshot.")
    ] = False,
    move: Annotated[bool, flag("--move", "Leave the old place empty and frozen.")] = False,
    from_backup: Annotated[
        bool, flag("--from-backup", "Take each state's newest good snapshot.")
    ] = False,
    as_of: Annotated[
        datetime | None,
        flag(
            "--as-of",
            "Take the backups of this time: 2026-03-01, or 7d.",
            metavar="TIME",
            parser=parse_time,
        ),
    ] = None,
) -> int:
    """Copy or move a state, or restore lost ones.

    Given two prefixes, it takes every state under the first. With --from-backup they come from the
    store, and the two may be the same.

    Example: statekit copy 's3://acme-state/app.tfstate' gitlab://acme/infra/app
    """
    result = console.writer(states.jobs, yes=writing.yes, dry_run=writing.dry_run).copy(
        states.named(places[:-1]),
        places[-1],
        force=force,
        move=move,
        from_backup=from_backup,
        as_of=as_of,
        **keywords(states, writing, permissions, verifying),
    )
    code = console.report_write(result, writing)
    for location, block in result.details.get("backends", {}).items():
        console.show_code(
            f"To reach {location}, run `terraform init -reconfigure` with this:", block
        )
    return code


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
    client = console.writer(states.jobs, yes=yes)
    result = client.freeze(
        states.named(locations), reason=reason, lock_timeout=lock_timeout or 0, **states.keywords()
    )
    return console.report(result)


def unfreeze(
    console: Console, states: States, locations: StateArguments = None, yes: Yes = False
) -> int:
    """End a freeze.

    Example: statekit unfreeze envs/prod
    """
    client = console.writer(states.jobs, yes=yes)
    return console.report(client.unfreeze(states.named(locations), **states.keywords()))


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
    client = console.writer(states.jobs, yes=yes)
    return console.report(client.unlock(states.named(locations), id=lock_id, **states.keywords()))
