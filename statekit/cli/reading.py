"""The commands that read a state and say something about it."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.habits import refuse_addresses_as_states
from statekit.cli.options import (
    Detailed,
    Exclude,
    Format,
    Include,
    Jobs,
    Limit,
    LockTimeout,
    Recursive,
    Searching,
    Showing,
    ShowSecrets,
    StateArguments,
    States,
    Terraform,
    Texts,
    Variables,
    Yes,
    argument,
    flag,
    keywords,
    parse_time,
)
from statekit.cli.report import write
from statekit.errors import note, plural
from statekit.results import Listing
from statekit.views.graph import dot_lines, graph_lines, mermaid_lines, whole_graph
from statekit.views.style import Pen, printable
from statekit.views.table import csv_lines, markdown_lines, table_lines
from statekit.views.totals import closing


def list_(
    console: Console,
    states: States,
    searching: Searching,
    locations: StateArguments = None,
    match: Annotated[
        Texts, flag("--match", "Only what matches. May repeat.", metavar="PATTERN")
    ] = None,
) -> int:
    """List the addresses, as `terraform state list` does.

    Example: statekit list envs/prod --match '**.aws_subnet.*'
    """
    refuse_addresses_as_states(locations or ())
    console.text.shows_only_hits = bool(match)
    result = console.client(states.jobs).list(
        states.named(locations), match=match or (), **keywords(states, searching)
    )
    if searching.keywords() and console.format == Format.text:
        found = (state for state in result.states if isinstance(state, Listing))
        hits = ((each.location, address) for each in found for address in each.details["addresses"])
        write((f"{printable(location)}  {address}" for location, address in hits), sys.stdout)
        console.warn_of(result, "error", "warning", "info")
        return result.exit_code
    state = result.states[0] if len(result.states) == 1 else None
    if console.format != Format.text or not isinstance(state, Listing):
        return console.report(result)
    write(state.details["addresses"], sys.stdout)  # And nothing else, for pipes.
    if match and not state.details["addresses"]:
        result.diagnostics.append(note(f"nothing in {state.location} matches"))
    elif state.location not in (locations or states.state or ()):
        result.diagnostics.append(note(f"read {state.location}"))
    console.warn(result.diagnostics)
    return 0


def show(
    console: Console,
    states: States,
    searching: Searching,
    address: Annotated[
        str | None, argument("[ADDRESS]", "An address or a pattern. A search needs none.")
    ] = None,
    show_secrets: ShowSecrets = False,
) -> int:
    """Show an instance or an output, with secrets masked.

    Example: statekit show 'module.network.aws_subnet.private[0]'
    """
    console.text.shows_only_hits = bool(searching.keywords())
    result = console.client(states.jobs).show(
        address, states.named(), show_secrets=show_secrets, **keywords(states, searching)
    )
    return console.report(result)


def log(
    console: Console,
    states: States,
    showing: Showing,
    pattern: Annotated[
        str | None, argument("[PATTERN]", "Only the writes that touched this, with their changes.")
    ] = None,
    since: Annotated[
        datetime | None,
        flag("--since", "From a date, or an age such as 7d.", metavar="WHEN", parser=parse_time),
    ] = None,
    limit: Limit = None,
) -> int:
    """Show what each write changed, Terraform's too.

    The newest write comes first, with the serial and the run's ID that an undo takes.

    Example: statekit log module.db --since 7d
    """
    result = console.client(states.jobs).log(
        pattern, states.named(), since=since, limit=limit, **keywords(states, showing)
    )
    return console.report(result)


def pull(
    console: Console,
    states: States,
    locations: StateArguments = None,
    output: Annotated[
        Path | None, flag("--output", "Write to this file.", "-o", metavar="FILE")
    ] = None,
) -> int:
    """Print or save a state's exact bytes, secrets included.

    Example: statekit pull envs/prod -o prod.tfstate
    """
    result = console.client(states.jobs).pull(
        states.named(locations), output=output, **states.keywords()
    )
    if output:
        return console.report(result)
    sys.stdout.buffer.write(result.details["content"])
    sys.stdout.buffer.flush()
    console.warn([note(f"read {result.states[0].location}")])
    return 0


def diff(
    console: Console,
    showing: Showing,
    places: Annotated[Texts, argument("A B", "Two states, two prefixes, or @SERIAL.")] = None,
    state: Annotated[Texts, flag("--state", "Stands for A or B.", "-s", metavar="STATE")] = None,
    detailed_exitcode: Detailed = False,
    everything: Annotated[
        bool, flag("--all", "Also dependencies, check results and the version stamp.")
    ] = False,
    recursive: Recursive = False,
    include: Include = None,
    exclude: Exclude = None,
    jobs: Jobs = 8,
) -> int:
    """Compare two states, or all under two prefixes.

    An object that moved is shown as one move.

    Example: statekit diff @41 envs/prod
    """
    states = States(state, recursive, include, exclude)
    result = console.client(jobs).diff(
        states.named(places), all=everything, **keywords(states, showing)
    )
    lacks_changes = result.changed and not any(each.changes for each in result.states)
    code = console.report(
        result, [None if lacks_changes else closing(result, "Differences", is_done=True)]
    )
    return code or (2 if detailed_exitcode and result.changed else 0)


def graph(
    console: Console,
    states: States,
    locations: StateArguments = None,
    depth: Annotated[
        int, flag("--depth", "Levels of modules. Default: 1.", metavar="N", min=1, max=200)
    ] = 1,
) -> int:
    """Show how modules, or states, depend on each other.

    For one state it shows the modules. For a fleet it shows which state reads which.

    Example: statekit graph envs/prod --format mermaid
    """
    result = console.client(states.jobs).graph(
        states.named(locations), depth=depth, **states.keywords()
    )
    if console.format in (Format.json, Format.markdown):
        return console.report(result)
    as_text = partial(graph_lines, pen=Pen.for_stream(sys.stdout))
    draw = {Format.mermaid: mermaid_lines, Format.dot: dot_lines}.get(console.format, as_text)
    write(draw(*whole_graph(result)), sys.stdout)
    console.warn_of(result, "error", "warning", "info")
    return result.exit_code


def versions(
    console: Console,
    states: States,
    locations: StateArguments = None,
    limit: Annotated[int, flag("--limit", "How many. Default: 50.", metavar="N", min=1)] = 50,
) -> int:
    """List the versions that the backend kept.

    Each comes with the Terraform release that wrote it. `log` shows what each changed.

    Example: statekit versions gitlab://acme/infra/prod
    """
    client = console.client(states.jobs)
    return console.report(
        client.versions(states.named(locations), limit=limit, **states.keywords())
    )


def validate(
    console: Console,
    states: States,
    variables: Variables,
    names: Annotated[Texts, argument("[STATE or PLAYBOOK]...", "Default: .")] = None,
) -> int:
    """Check states, playbooks or fleet files.

    Example: statekit validate migrations/ envs/prod
    """
    result = console.client(states.jobs).validate(
        states.named(names), variables=variables.read(), **states.keywords()
    )
    return console.report(result)


def inventory(
    console: Console,
    states: States,
    locations: StateArguments = None,
    provider: Annotated[
        str | None, flag("--provider", "Only this provider's, such as aws.", metavar="SOURCE")
    ] = None,
    type: Annotated[str | None, flag("--type", "Only this resource type.", metavar="TYPE")] = None,
    terraform: Annotated[
        str | None,
        flag("--terraform", "Only what such a release wrote: '< 1.0'.", metavar="CONSTRAINT"),
    ] = None,
    by: Annotated[
        str | None, flag("--by", "Count by provider, version, type or size.", metavar="WHAT")
    ] = None,
) -> int:
    """Give a row for each state, or count across them.

    Example: statekit inventory s3://acme-state/ --terraform '< 1.0' --format csv
    """
    result = console.client(states.jobs).inventory(
        states.named(locations),
        provider=provider,
        type=type,
        terraform=terraform,
        by=by,
        **states.keywords(),
    )
    if console.format == Format.json:
        return console.report(result)
    as_text = partial(table_lines, pen=console.text.pen(sys.stdout), needs_sizes=True)
    draw = {Format.csv: csv_lines, Format.markdown: markdown_lines}.get(console.format, as_text)
    write(draw(result.details["inventory"]), sys.stdout)
    console.warn_of(result, "error", "warning", "info")
    return result.exit_code


def doctor(
    console: Console,
    states: States,
    terraform: Terraform,
    locations: StateArguments = None,
    fix: Annotated[bool, flag("--fix", "Repair a stale S3 digest.")] = False,
    playbook: Annotated[
        Path | None,
        flag("--playbook", "Write the steps that cure it to this file.", metavar="FILE"),
    ] = None,
    yes: Yes = False,
    lock_timeout: LockTimeout = None,
    during_freeze: Annotated[
        bool, flag("--during-freeze", "Let --fix work through a freeze.")
    ] = False,
) -> int:
    """Say what is wrong with a state before Terraform does.

    It exits with 1 only for an error, and not for a warning.

    Example: statekit doctor s3://acme-state/
    """
    console.text.findings_are_results = True
    result = console.writer(states.jobs, yes=yes, dry_run=not fix).doctor(
        states.named(locations),
        fix=fix,
        playbook=playbook,
        lock_timeout=lock_timeout or 0,
        during_freeze=during_freeze,
        **keywords(states, terraform),
    )
    found = [finding.severity for state in result.states for finding in state.findings]
    counts = [plural(found.count(kind), kind) for kind in ("error", "warning") if kind in found]
    is_partial = any(each.code == "skipped" for each in result.diagnostics)
    nothing = "no problems in what was checked" if is_partial else "no problems"
    lines = [f"Found {' and '.join(counts) or nothing}."]
    if "playbook_file" in result.details:
        lines.append(f"Wrote a cure to {playbook}. Review it, then run `statekit apply` with it.")
    return console.report(result, lines)
