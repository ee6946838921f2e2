"""`inventory`: a row for each state, or counts across them. No state is kept once it is read."""

from collections import Counter
from collections.abc import Iterator
from heapq import nlargest
from typing import Any

from msgspec import Struct

from statekit.address.model import ResourceAddress
from statekit.address.provider import TERRAFORM_REGISTRY, TOFU_REGISTRY, Source, parse_source
from statekit.backends.lock import timestamp
from statekit.commands.search import names
from statekit.config.versions import compare_with, is_constraint
from statekit.errors import StatekitError, note, plural
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each_selected
from statekit.results import Result, StateResult
from statekit.services import Services
from statekit.state.model import State
from statekit.state.objects import objects_of
from statekit.state.text import encode
from statekit.store.stored_state import StoredState

GROUPINGS = ("provider", "version", "type", "size")
MOST_LARGEST = 20
_FIRST_TOFU = (1, 6)
Row = dict[str, Any]


class Question(Struct, frozen=True):
    provider: Source | None
    type: str | None
    terraform: str | None
    by: str | None

    @classmethod
    def of(
        cls, provider: str | None, kind: str | None, terraform: str | None, by: str | None
    ) -> "Question":
        if "" in (provider, kind):
            raise StatekitError(
                "--provider or --type is empty", "Check for a variable that is not set."
            )
        if terraform is not None and not is_constraint(terraform):
            raise StatekitError(
                f"--terraform {terraform!r} is not a version constraint", "Write it as '< 1.0'."
            )
        if by not in (None, *GROUPINGS):
            raise StatekitError(f"--by is {by!r}", f"Give one of {', '.join(GROUPINGS)}.")
        return cls(None if provider is None else parse_source(provider), kind, terraform, by)

    def resources_of(self, state: State) -> dict[ResourceAddress, Source] | None:
        """Those that it asks about, with their providers. None if it leaves the state out."""
        if self.terraform and compare_with(state.writer, self.terraform):
            return None
        found = {
            address.resource: source
            for address, _ in state.instances()
            if self.type in (None, address.resource.type)
            for source in [state.provider(address).source]
            if self.provider is None or names(self.provider, source)
        }
        return found if found or not (self.provider or self.type) else None


def inventory(services: Services, selection: Selection, question: Question) -> Result:
    found: dict[str, list[Row]] = {}

    def work(target: Target) -> StateResult:
        live = StoredState.read(target.backend)
        if (resources := question.resources_of(live.state)) is not None:
            found[target.backend.location] = list(_rows(live, resources, question.by))
        return StateResult(target.backend.location, serial=live.state.serial)

    result = for_each_selected(services, selection, work, "Reading")
    rows = [row for state in result.states for row in found.get(state.location, ())]
    if question.by == "size":
        rows = nlargest(MOST_LARGEST, rows, key=lambda row: row["size"])
    elif question.by:
        rows = _totals(rows, question.by)
    if not rows:
        read = sum(state.status == "ok" for state in result.states)
        result.diagnostics.append(note(f"nothing was found in {plural(read, 'state')}"))
    result.details["inventory"] = rows
    return result


def _rows(
    live: StoredState, resources: dict[ResourceAddress, Source], by: str | None
) -> Iterator[Row]:
    state, location = live.state, live.backend.location
    sizes = {address: len(state.resources[address].instances) for address in resources}
    if by == "size":
        rows = ({"state": location, **_room_of(state, address)} for address in resources)
        yield from nlargest(MOST_LARGEST, rows, key=lambda row: row["size"])
    elif by == "version":
        writer = filter(None, (_program(live), state.terraform_version or "unknown"))
        yield {by: " ".join(writer), "objects": sum(sizes.values())}
    elif by:
        counts = Counter[str]()
        for address, source in resources.items():
            kind = "data." * (address.mode == "data") + address.type
            counts[str(source) if by == "provider" else kind] += sizes[address]
        yield from ({by: name, "objects": number} for name, number in counts.items())
    else:
        written = live.backend.last_write()
        yield {
            "state": location,
            "program": _program(live),
            "version": state.terraform_version or None,
            "format": state.format,
            "providers": sorted({str(provider.source) for provider in state.providers()}),
            "objects": sum(sizes.values()),
            "size": len(live.require()),
            "last_write": written and timestamp(written),
        }


def _program(live: StoredState) -> str | None:
    """A state does not record it. None where nothing gives it away."""
    hosts = {provider.source.host for provider in live.state.providers()}
    if live.encryption or live.backend.is_decrypted_on_read or TOFU_REGISTRY in hosts:
        return "tofu"
    return "terraform" if TERRAFORM_REGISTRY in hosts or live.state.writer < _FIRST_TOFU else None


def _room_of(state: State, address: ResourceAddress) -> Row:
    """In bytes, without the indentation."""
    sizes = Counter[str]()
    for instance in state.resources[address].instances.values():
        for found in objects_of(state, instance):
            sizes.update({name: len(encode(value)) for name, value in found.attributes.items()})
    name, size = sizes.most_common(1)[0] if sizes else (None, None)
    return {"resource": str(address), "size": sizes.total(), "attribute": name, "its_size": size}


def _totals(rows: list[Row], by: str) -> list[Row]:
    states, objects = Counter(row[by] for row in rows), Counter[str]()
    for row in rows:
        objects[row[by]] += row["objects"]
    in_order = sorted(states, key=lambda name: (-objects[name], name))
    return [{by: name, "states": states[name], "objects": objects[name]} for name in in_order]
