"""The commands that only read a state: `list`, `show`, `pull`, `diff`, `versions`."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from statekit.address.model import InstanceAddress, listing_order
from statekit.address.pattern import parse_pattern
from statekit.backends.base import versions_of
from statekit.diff.compare import Values, compare
from statekit.diff.secrets import Secrets, secret_paths
from statekit.errors import StatekitError, located, note, warning
from statekit.files import write_private
from statekit.locate.targets import Selection, Target
from statekit.results import Listing, Result, StateResult
from statekit.runs.live import Live
from statekit.runs.outcomes import for_each
from statekit.runs.session import Session
from statekit.state.model import State
from statekit.state.objects import objects_of
from statekit.steps.selection import nearest


def list_addresses(session: Session, selection: Selection, match: Sequence[str]) -> Result:
    patterns = [parse_pattern(text, bare_keys=True) for text in match]

    def work(target: Target) -> StateResult:
        state = Live.read(target.backend).state
        found = {m.address for pattern in patterns for m in state.select(pattern)}
        chosen = found if patterns else [address for address, _ in state.instances()]
        addresses = [str(address) for address in sorted(chosen, key=listing_order)]
        return Listing(
            target.backend.location, serial=state.serial, details={"addresses": addresses}
        )

    return for_each(session, session.targets(selection), work, "Reading")


def show(session: Session, selection: Selection, address: str, *, with_secrets: bool) -> Result:
    pattern = parse_pattern(address, bare_keys=True)

    def work(target: Target) -> StateResult:
        state = Live.read(target.backend).state
        addresses = sorted((match.address for match in state.select(pattern)), key=listing_order)
        if not addresses:
            raise StatekitError(f"nothing matches {pattern}", nearest(state, pattern))
        secrets = None if with_secrets else Secrets.of(state)
        objects = [found for each in addresses for found in _describe(state, each, secrets)]
        return Listing(target.backend.location, serial=state.serial, details={"objects": objects})

    return for_each(session, session.targets(selection), work, "Reading")


def _describe(
    state: State, address: InstanceAddress, secrets: Secrets | None
) -> list[dict[str, Any]]:
    return [
        {
            "address": str(address),
            "provider": str(state.provider(address)),
            "deposed": found.deposed,
            "tainted": found.tainted or None,
            "attributes": found.attributes
            if secrets is None
            else secrets.masked(found.attributes, secret_paths(address.resource.type, found)),
        }
        for found in objects_of(state, state[address])
    ]


def pull(session: Session, selection: Selection, output: Path | None) -> tuple[str, bytes]:
    targets = session.targets(selection)
    if len(targets) != 1:
        raise StatekitError("pull takes one state", "For many, use `statekit backup` or `copy`.")
    backend = targets[0].backend
    with located(backend.location):
        data = Live.read(backend).require()
        if output and str(output.resolve()) == backend.identity:
            raise StatekitError("the output file is the state itself", "Choose another path.")
    if output:
        write_private(output, data)
    return backend.location, data


def diff(session: Session, first: str, second: str, values: Values) -> Result:
    backends, states = [session.locator.open(text) for text in (first, second)], []
    for backend in backends:
        with located(backend.location):
            states.append(Live.read(backend).state)
    before, after = states
    changes = compare(before, after, values)
    result = StateResult(backends[1].location, "changed" if changes else "unchanged")
    result.serial, result.changes = after.serial, changes
    if before.lineage != after.lineage:
        result.findings.append(note("the two states have different lineages"))
    return Result([result])


def versions(session: Session, selection: Selection, limit: int) -> Result:
    def work(target: Target) -> StateResult:
        backend, rows = target.backend, list[dict[str, Any]]()
        kept, current = versions_of(backend), backend.read()
        for version in islice(kept.newest_first(), limit):
            live = Live(backend, version.data)
            rows.append(
                {
                    "version": version.id,
                    "time": version.time,
                    "serial": live.facts.serial,
                    "terraform_version": live.sound_state and live.state.terraform_version,
                    "size": len(version.data),
                    "current": (not rows and version.data == current) or None,
                }
            )
        if not rows:
            Live(backend, current).require()
        result = Listing(backend.location, details={"versions": rows})
        if kept.are_enabled() is False:
            result.findings.append(warning("the bucket does not keep versions", "Turn them on."))
        if len(rows) == limit:
            result.findings.append(note(f"these are the newest {limit}", "--limit shows more."))
        return result

    return for_each(session, session.targets(selection), work, "Reading")
