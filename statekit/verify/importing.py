"""Fulfilling a draft's import requests: each in its own copy, from which one object is taken."""

from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from statekit.address.model import InstanceAddress
from statekit.address.provider import PUBLIC_REGISTRIES, Provider
from statekit.errors import StatekitError, located
from statekit.playbook.edit.draft import Draft, ImportRequest
from statekit.state import codec
from statekit.state.encryption import Encryption, decrypt
from statekit.state.model import Instance, Resource, State
from statekit.store.stored_state import to_stored
from statekit.terraform.binary import BinaryError
from statekit.terraform.mirror import Mirror

ROUNDS = 4


def requests_of(draft: Draft) -> dict[InstanceAddress, ImportRequest]:
    return {a: origin for a, origin in draft.origins.items() if isinstance(origin, ImportRequest)}


def _with_dependencies(imported: Instance, stub: Instance) -> Instance:
    """An import records none, and Terraform destroys in the order that they give."""
    if not stub.dependencies:
        return imported
    names = tuple(sorted({*imported.dependencies, *stub.dependencies}))
    entries = imported.entries_with("dependencies", names)
    return replace(imported, entries=entries, dependencies=names)


class Importer:
    def __init__(self, draft: Draft, mirror: Mirror, encryption: Encryption | None) -> None:
        self.draft, self.mirror, self.encryption = draft, mirror, encryption
        self.waiting = requests_of(draft)
        # Where a `local` indexes the new keys, 1.x needs them all present, and 0.12 none.
        self.with_stubs = draft.state.writer >= (0, 13)

    def run(self, announce: Callable[[str], None]) -> None:
        total = len(self.waiting)
        for number, (address, request) in enumerate(list(self.waiting.items()), 1):
            announce(f"Importing {address} ({number} of {total})")
            with located(request.where):
                self._graft(address, self._import(address, request))
            del self.waiting[address]

    def _import(self, address: InstanceAddress, request: ImportRequest) -> State:
        messages = []
        # 0.12 races the import against the locals, so what fails once may work the next time.
        for with_stubs in (self.with_stubs, not self.with_stubs) * ROUNDS:
            self.mirror.load(to_stored(self._copy_for(address, with_stubs), self.encryption))
            try:
                result = codec.load(decrypt(self.mirror.import_object(str(address), request.id))[0])
            except BinaryError as error:
                messages.append(error.diagnostics[0].hint or "")
                # The stubs hold the old objects of other imports, which may be unreadable too.
                may_be_another = with_stubs and len(messages) == 1 and len(self.waiting) > 1
                if "Invalid index" in messages[-1] or may_be_another:
                    continue
                break
            self.with_stubs = with_stubs
            if result.get(address):
                return result
            raise StatekitError(f"the binary imported nothing into {address}", "Check the ID.")
        causes = [text for text in messages if "Invalid index" not in text] or messages
        raise BinaryError(f"the import of {address} failed", causes[-1])

    def _copy_for(self, address: InstanceAddress, with_stubs: bool) -> State:
        copy = Draft(self.draft.location, self.draft.state)
        keys = copy.state.resources[address.resource].instances
        siblings = (InstanceAddress(address.resource, key) for key in keys)
        copy.remove([address] if with_stubs else list({*self.waiting, *siblings}))
        copy.close()
        return copy.state

    @cached_property
    def _providers(self) -> set[Provider]:
        """Those that the state's own Terraform is known to read."""
        state = self.draft.state
        own = {state.provider(a) for a, _ in state.instances() if a not in self.waiting}
        return own or (set() if self.draft.upgraded else self.draft.before.providers())

    def _graft(self, address: InstanceAddress, result: State) -> None:
        state, provider = self.draft.state, result.provider(address)
        self._check_spelling(provider)
        keys = state.resources[address.resource].instances
        siblings = (InstanceAddress(address.resource, key) for key in keys)
        settled = next((sibling for sibling in siblings if sibling not in self.waiting), None)
        if settled and state.provider(settled)[:3] != provider[:3]:
            raise StatekitError(
                f"{address} was imported with {provider}, unlike {settled}",
                "The instances of a resource share one. Put a `replace_provider` step first.",
            )
        self.draft.attach(
            address, _with_dependencies(result[address], state[address]), Resource({})
        )
        state.edit(address.resource).provider = result.resources[address.resource].provider

    def _check_spelling(self, provider: Provider) -> None:
        known, host = self._providers, provider.source.host
        is_old = (
            all(each.is_short for each in known) if known else self.draft.state.writer < (0, 13)
        )
        hosts = {each.source.host for each in known}.intersection(PUBLIC_REGISTRIES)
        if provider.is_short != is_old or (
            hosts and host in PUBLIC_REGISTRIES and host not in hosts
        ):
            raise StatekitError(
                f"the binary names the provider {provider}, which the Terraform that wrote this "
                "state would not read",
                "Name that Terraform with --binary, or put an `upgrade` step first.",
            )
