"""Stubs that hold the addresses of a playbook's imports until a provider has read the objects."""

from statekit.address.model import InstanceAddress
from statekit.address.provider import TERRAFORM_REGISTRY, Provider, Source
from statekit.diff.secrets import Secrets
from statekit.errors import Problems
from statekit.playbook.edit.draft import Draft, ImportRequest
from statekit.state.model import Resource, State
from statekit.state.text import to_raw
from statekit.state.v4 import read_object


def place_requests(draft: Draft) -> None:
    """Hold each address with a stub, which a later playbook can move, until the import runs."""
    if not draft.requested:
        return
    problems = Problems()
    secrets, known = Secrets.of(draft.start), draft.start.providers()
    for address, request in draft.requested.items():
        if draft.state.get(address):
            problems.add(
                f"cannot import into {address}, which already exists",
                "Choose another address, or remove the existing instance.",
                request.where,
            )
            continue
        stored = {"schema_version": 0, "attributes": {"id": request.id}}
        stub = read_object(to_raw({**stored, "dependencies": request.dependencies}))
        provider = request.provider or str(_likely_provider(draft.state, known, address))
        draft.attach(address, request.replaced_instance or stub, Resource({}, provider))
        if request.follows:  # So that dependencies are renamed, as after a move.
            draft.recent[address] = request.follows
        is_secret = request.is_secret or secrets.found_in(request.id)
        draft.origins[address] = ImportRequest(
            request.id, is_secret, request.where, replaces=request.replaces
        )
    draft.requested = {}
    problems.raise_any()


def _likely_provider(state: State, known: set[Provider], address: InstanceAddress) -> Provider:
    """For the stub alone: what is written is the provider that the binary names."""
    name = address.resource.type.partition("_")[0]
    sources = sorted({p.source for p in known if p.source.type == name}, key=str)
    if sources:
        return Provider(sources[0])
    is_old = state.writer < (0, 13)
    return Provider(
        Source(None, None, name) if is_old else Source(TERRAFORM_REGISTRY, "hashicorp", name)
    )
