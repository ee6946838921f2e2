"""The commands that fill, read and trim the store."""

from pathlib import Path
from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    AllowPlaintext,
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
    console: Console,
    states: States,
    locations: StateArguments = None,
    tag: Tags = None,
    allow_plaintext: AllowPlaintext = False,
) -> int:
    """Store a copy of a state.

    The copy has the exact bytes, even if the state is damaged or encrypted. It exits 4 if
    a state is damaged, or has vanished since the last backup.

    Example: statekit backup s3://acme-state/prod/ --tag before-upgrade
    """
    client, closing = console.writer(states.jobs), []
    result = client.backup(
        states.named(locations), tag=tag or (), allow_plaintext=allow_plaintext, **states.keywords()
    )
    if result.run and len(result.states) == 1:
        closing.append(f"Stored snapshot {result.states[0].snapshot} in {client.store_location}")
    if result.run:
        command = console.rollback_command(result.run, Locking(allow_plaintext=allow_plaintext))
        closing.append(f"To restore: {command}")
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


def verify(
    console: Console,
    states: States,
    locations: AnyStates = None,
    max_age: Annotated[
        float | None,
        flag(
            "--max-age",
            "Read only the newest, and fail if older.",
            metavar="26h",
            parser=parse_duration,
        ),
    ] = None,
) -> int:
    """Check that each state would come back from the store.

    It checks each snapshot against its hash, and loads each state's newest as a restore would.

    Example: statekit snapshots verify s3://acme-state/prod/ --max-age 26h
    """
    client, named = console.client(states.jobs), states.named(locations)
    return console.report(client.snapshots_verify(named, max_age=max_age, **states.keywords()))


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


def purge(
    console: Console,
    states: States,
    locations: StateArguments = None,
    secret_file: Annotated[
        Path | None, flag("--secret-file", "Read the secret here. Default: ask.", metavar="FILE")
    ] = None,
    unencrypted: Annotated[
        bool, flag("--unencrypted", "Take the clear copies of encrypted states.")
    ] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    allow_plaintext: AllowPlaintext = False,
) -> int:
    """Delete the old copies that hold a leaked secret.

    It searches the live states, the versions that their backends kept, and the store. What it
    deletes cannot be brought back.

    Example: statekit purge s3://acme-state/prod/ --secret-file leaked.txt --dry-run
    """
    console.text.shows_only_hits = True
    result = console.writer(states.jobs, yes=yes, dry_run=dry_run).purge(
        states.named(locations),
        secret=None if secret_file or unencrypted else console.ask_for_a_secret(),
        secret_file=secret_file,
        unencrypted=unencrypted,
        dry_run=dry_run,
        allow_plaintext=allow_plaintext,
        **states.keywords(),
    )
    return console.report(result)
