"""The commands that fill, read and trim the store."""

from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    DryRun,
    Limit,
    Locking,
    Showing,
    StateArguments,
    States,
    Tags,
    Texts,
    Yes,
    argument,
    flag,
    keywords,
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
    client, closing = console.writer(states.jobs), []
    result = client.backup(states.named(locations), tag=tag or (), **states.keywords())
    if result.run and len(result.states) == 1:
        closing.append(f"Stored snapshot {result.states[0].snapshot} in {client.store_location}")
    if result.run:
        closing.append(f"To restore: {console.rollback_command(result.run, Locking())}")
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

    The list has a state's runs and backups, newest first. `log` has Terraform's writes too.

    Example: statekit history envs/prod
    """
    from statekit.commands.history import is_run_id

    runs = [name for name in names or () if is_run_id(name)]
    if len(runs) > 1:
        raise StatekitError("history shows the changes of one run at a time", "Name one.")
    named = states.named([name for name in names or () if name not in runs])
    run, client = next(iter(runs), None), console.client(states.jobs)
    return console.report(client.history(named, run=run, limit=limit, **keywords(states, showing)))


def list_(console: Console, states: States, locations: AnyStates = None) -> int:
    """List snapshots, newest first.

    `log` shows what changed from each to the next.

    Example: statekit snapshots list envs/prod
    """
    client = console.client(states.jobs)
    return console.report(client.snapshots_list(states.named(locations), **states.keywords()))


def verify(console: Console, states: States, locations: AnyStates = None) -> int:
    """Check each snapshot against its hash.

    Example: statekit snapshots verify
    """
    client = console.client(states.jobs)
    return console.report(client.snapshots_verify(states.named(locations), **states.keywords()))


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
    result = console.writer(states.jobs, yes=yes, dry_run=dry_run).snapshots_prune(
        states.named(locations),
        keep_last=keep_last,
        keep_within=keep_within,
        keep_tag=keep_tag or (),
        dry_run=dry_run,
        **states.keywords(),
    )
    return console.report(result)


def delete(
    console: Console,
    identifiers: Annotated[list[str], argument("ID...", "Snapshots, from `snapshots list`.")],
    yes: Yes = False,
) -> int:
    """Delete snapshots by ID.

    Example: statekit snapshots delete 3f9c2a71b0de
    """
    return console.report(console.writer(yes=yes).snapshots_delete(identifiers))
