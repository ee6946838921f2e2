"""The commands that fill, read and trim the store."""

from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    DryRun,
    Limit,
    Showing,
    StateArguments,
    States,
    Tags,
    Texts,
    Writing,
    Yes,
    argument,
    flag,
    parse_duration,
)
from statekit.errors import StatekitError

AnyStates = Annotated[
    Texts, argument("[STATE]...", "Files, folders or URLs. Default: the whole store.")
]


def backup(
    console: Console, states: States, locations: StateArguments = None, tag: Tags = None
) -> int:
    """Store a copy of a state.

    The copy has the exact bytes, even if the state is damaged or encrypted.

    Example: statekit backup s3://acme-state/prod/ --tag before-upgrade
    """
    from statekit.commands.backup import backup

    services, options, run = console.start(states, Writing(), tags=tag)
    result = backup(services, run, states.selection(locations))
    closing = []
    if result.run and len(result.states) == 1:
        closing.append(f"Stored snapshot {result.states[0].snapshot} in {services.store.location}")
    if result.run:
        closing.append(f"To restore: {console.rollback_command(options, result.run)}")
    return console.report(result, closing)


def history(
    console: Console,
    states: States,
    showing: Showing,
    names: Annotated[
        Texts, argument("[STATE or RUN]...", "States, or a run to see its changes. Default: .")
    ] = None,
    limit: Limit = None,
) -> int:
    """List statekit's runs, or show what one changed.

    The list has a state's runs and backups, newest first.

    Example: statekit history envs/prod
    """
    from statekit.commands.history import history, history_of_run, is_run_id

    services, runs = console.services(states), [name for name in names or () if is_run_id(name)]
    selection = states.selection([name for name in names or () if name not in runs])
    if len(runs) > 1:
        raise StatekitError("history shows the changes of one run at a time", "Name one.")
    if runs:
        return console.report(history_of_run(services, selection, runs[0], showing.values()))
    return console.report(history(services, selection, limit))


def list_(console: Console, states: States, locations: AnyStates = None) -> int:
    """List snapshots, newest first.

    Example: statekit snapshots list envs/prod
    """
    from statekit.commands.snapshots import list_snapshots

    return console.report(list_snapshots(console.services(states), states.selection(locations)))


def verify(console: Console, states: States, locations: AnyStates = None) -> int:
    """Check each snapshot against its hash.

    Example: statekit snapshots verify
    """
    from statekit.commands.snapshots import verify_snapshots

    return console.report(verify_snapshots(console.services(states), states.selection(locations)))


def prune(
    console: Console,
    states: States,
    locations: AnyStates = None,
    keep_last: Annotated[
        int | None, flag("--keep-last", "Keep each state's newest N.", metavar="N", min=0)
    ] = None,
    keep_within: Annotated[
        float | None,
        flag(
            "--keep-within", "Keep those younger than this.", metavar="30d", parser=parse_duration
        ),
    ] = None,
    keep_tag: Annotated[
        Texts, flag("--keep-tag", "Keep those with this tag.", metavar="TAG")
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> int:
    """Delete the snapshots that no rule keeps.

    A state's newest sound snapshot always stays.

    Example: statekit snapshots prune --keep-last 10 --keep-within 30d
    """
    from statekit.commands.snapshots import prune
    from statekit.store.retention import Policy

    services, _, _ = console.start(states, Writing(yes), dry_run=dry_run)
    policy = Policy(keep_last, keep_within, keep_tag or ())
    return console.report(prune(services, states.selection(locations), policy, dry_run=dry_run))


def delete(
    console: Console,
    identifiers: Annotated[list[str], argument("ID...", "Snapshots, from `snapshots list`.")],
    yes: Yes = False,
) -> int:
    """Delete snapshots by ID.

    Example: statekit snapshots delete 3f9c2a71b0de
    """
    from statekit.commands.snapshots import delete

    services, _, _ = console.start(States(), Writing(yes))
    return console.report(delete(services, identifiers))
