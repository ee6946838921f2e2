"""A draft's changes as `moved`, `removed` and `import` blocks, and what those cannot say."""

from collections.abc import Iterator, Sequence
from typing import assert_never

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic
from statekit.hcl.writing import block, moved_block, quoted
from statekit.playbook.edit.draft import Draft, ImportRequest, Origin
from statekit.results import Change
from statekit.state.objects import outputs_of

_ADVICE = "Apply that part with `statekit apply`."


def as_blocks(draft: Draft, changes: Sequence[Change]) -> tuple[list[str], list[Diagnostic]]:
    found = [*_moves(draft), *_removals(draft), *_imports(draft), *_the_rest(changes)]
    blocks = [item for item in dict.fromkeys(found) if isinstance(item, str)]
    return blocks, [item for item in found if isinstance(item, Diagnostic)]


def _cannot(what: str) -> Diagnostic:
    return Diagnostic(f"blocks cannot express {what}", _ADVICE)


def _is_managed(address: InstanceAddress) -> bool:
    return address.resource.mode == "managed"  # Terraform reads data sources afresh.


def _moves(draft: Draft) -> Iterator[str | Diagnostic]:
    moves = {
        origin.address: address
        for address, origin in draft.origins.items()
        if isinstance(origin, Origin) and origin.draft is draft and origin.address != address
    }
    for old, new in moves.items():
        if not _is_managed(old):
            continue
        if old.resource.type != new.resource.type:  # A `moved` block needs the provider's support.
            yield _cannot(f"a change of type: {old} to {new}")
            continue
        # Terraform follows a chain of blocks to its end, and refuses a source that is declared.
        if draft.before.get(new) or draft.state.get(old):
            yield _cannot(f"a swap or a shift: {old} to {new}")
        else:
            yield moved_block(old, new)


def _removals(draft: Draft) -> Iterator[str | Diagnostic]:
    for name in sorted(draft.edited_outputs):
        if name in draft.output_origins:
            yield _cannot(f"a move to output.{name}")
        elif name not in outputs_of(draft.state):
            yield _cannot(f"the removal of output.{name}")
    remaining = {address.resource.in_configuration for address, _ in draft.state.instances()}
    for _, address in draft.removed:
        name = address.resource.in_configuration
        if _is_managed(address) and name in remaining:
            yield _cannot(f"forgetting the one instance {address}, while {name} stays")
        elif _is_managed(address):
            yield block("removed", (), {"from": name}, block("lifecycle", (), {"destroy": "false"}))


def _imports(draft: Draft) -> Iterator[str | Diagnostic]:
    for address, request in draft.origins.items():
        if isinstance(request, ImportRequest) and request.is_secret:
            yield _cannot(f"the import of {address} without showing its ID, which is a secret")
        elif isinstance(request, ImportRequest):
            yield block("import", (), {"to": str(address), "id": quoted(request.id)})


def _the_rest(changes: Sequence[Change]) -> Iterator[Diagnostic]:
    for change in changes:
        match change.action:
            case "replace_provider":
                yield _cannot(f"a provider change: {change.address} to {change.target}")
            case "upgrade":
                yield _cannot("an upgrade")
            case "downgrade":
                yield _cannot("a downgrade")
            case "add" | "update":
                yield _cannot(f"a change to what is stored for {change.address}")
            case "move" | "remove" | "import":  # The draft gives their blocks.
                if change.to_state:
                    yield _cannot(f"a move to another state: {change.source} to {change.to_state}")
            case _:
                assert_never(change.action)
