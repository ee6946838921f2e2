"""`downgrade`: a state that an earlier Terraform reads, with the work of the later one kept."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from statekit.address.dependency import parse_dependency
from statekit.address.model import InstanceAddress
from statekit.address.provider import (
    BUILT_IN,
    TERRAFORM_REGISTRY,
    TOFU_REGISTRY,
    Provider,
    Source,
    parse_provider,
)
from statekit.errors import Diagnostic, StatekitError, some
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.providers import set_providers
from statekit.playbook.edit.schema_versions import refuse_newer_than_provider
from statekit.playbook.edit.spec import Scope, Spec
from statekit.state.entries import without_dependencies
from statekit.state.model import FORMAT_3_RELEASE, FORMAT_4_RELEASE, State, version_tuple
from statekit.state.objects import objects_of
from statekit.state.text import NULL, decode_items, decode_value, to_raw, with_field

_NEWEST = (2,)  # `terraform` means today's.
# The first release that reads each. An earlier one refuses the whole state.
_CHECK_KINDS = {"resource": (1, 3), "output": (1, 3), "check": (1, 5), "var": (1, 6)}
_DEPENDENCY_MODES = {"resource": (0,), "data": (0,), "ephemeral": (1, 10), "list": (1, 14)}
_FORGET_OR_MOVE = "Move or remove those first, in an earlier step."


class Downgrade(Struct, frozen=True):
    to: str
    release: tuple[int, ...]  # With as many parts as were given.

    @classmethod
    def of(cls, spec: Spec) -> "Downgrade":
        to = (spec.text("to") or "").lower()
        if to == "terraform":
            return cls(to, _NEWEST)
        if FORMAT_3_RELEASE.fullmatch(to):
            raise StatekitError(
                f"Terraform {to} reads only format 3, and a downgrade stays within format 4",
                "`statekit log` lists older contents; `statekit rollback` restores one.",
            )
        found = FORMAT_4_RELEASE.fullmatch("1.0" if to == "1.x" else to.removesuffix(".x"))
        if not found:
            raise StatekitError(
                f"{to!r} is not a target to downgrade to",
                "Give 0.12, 0.13, a release such as 1.5, or `terraform` to leave OpenTofu.",
            )
        return cls(to, version_tuple(found[0])[: found[0].count(".") + 1])

    def run(self, scope: Scope) -> None:
        draft, state = scope.draft, scope.draft.state
        if state.format == 4:
            if obstacles := list(self._obstacles(draft)):
                raise StatekitError.of(obstacles)
            rewrites = self._providers, self._dependencies, self._check_results, self._stamp
            if [rewrite for rewrite in rewrites if rewrite(draft)]:
                draft.downgraded_to, draft.downgraded_release = self.to, self.release
                return
        scope.already_applied(f"the state needs no change for {self._name}")

    @property
    def _name(self) -> str:
        return "Terraform" if self.release == _NEWEST else f"Terraform {self.to}"

    def _obstacles(self, draft: Draft) -> Iterator[Diagnostic]:
        if draft.is_encrypted:
            yield Diagnostic(
                "the state is encrypted, and only OpenTofu can read that",
                "Have OpenTofu write it with the `unencrypted` method first.",
            )
        if draft.is_written_by_a_binary and self.release != _NEWEST:
            yield Diagnostic(
                "this backend is written through `state push`, which would undo the downgrade",
                "Save the state with `statekit pull -o FILE`, downgrade the file, and push it with "
                "the earlier Terraform.",
            )
        state, source = draft.state, draft.configuration_source
        addresses = [address for address, _ in state.instances()]
        users: defaultdict[str, list[InstanceAddress]] = defaultdict(list)
        ambiguous = _names_of_several_sources(state)
        for address in addresses:
            for feature in self._later_features(state, address, ambiguous):
                users[feature].append(address)
        for feature, found in users.items():
            text = f"{self._name} cannot express {feature}, as in {some(found)}"
            yield Diagnostic(text, _FORGET_OR_MOVE, addresses=tuple(map(str, found)))
        if source.is_requested and (schemas := source.schemas()):
            refuse_newer_than_provider(state, schemas, addresses)

    def _later_features(
        self, state: State, address: InstanceAddress, ambiguous: set[str]
    ) -> Iterator[str]:
        provider, instance = state.provider(address), state[address]
        if provider.key is not None:
            yield "OpenTofu's provider for_each"
        if any(b'"skip_destroy"' in bytes(entry) for entry in instance.entries) and any(
            found.fields.get("skip_destroy") for found in objects_of(state, instance)
        ):
            yield "OpenTofu's `destroy = false`"
        is_built_in = provider.source == BUILT_IN and address.resource.mode == "managed"
        if is_built_in and self.release < (1, 4):
            yield "the type terraform_data"
        if self.release < (0, 13):
            if any(step.key is not None for step in address.resource.module):
                yield "a module with count or for_each"
            if provider.source.type in ambiguous:
                yield f"two providers with the name {provider.source.type}"

    def _providers(self, draft: Draft) -> bool:
        def spelt(old: Provider) -> Provider:
            if self.release < (0, 13):
                return old._replace(source=Source(None, None, old.source.type))
            return old._replace(source=_in_terraform_registry(old.source))

        state = draft.state
        before = state.providers()
        if all(spelt(provider) == provider for provider in before):
            return False
        current = ((address, state.provider(address)) for address, _ in state.instances())
        set_providers(state, {address: spelt(old) for address, old in current if spelt(old) != old})
        for address, resource in list(state.resources.items()):
            if not resource.instances and resource.provider:
                state.edit(address).provider = str(spelt(parse_provider(resource.provider)))
        return True

    def _dependencies(self, draft: Draft) -> bool:
        """Those on what is never in a state, such as an ephemeral resource, order nothing there."""
        state = draft.state
        names = {name for _, instance in state.instances() for name in instance.dependencies}
        unreadable = {
            name
            for name in names
            if (found := parse_dependency(name))
            and _DEPENDENCY_MODES.get(found.mode, (*_NEWEST, 1)) > self.release
        }
        users = [a for a, found in state.instances() if unreadable.intersection(found.dependencies)]
        for address in users:
            draft.update(address, without_dependencies(state, state[address], unreadable))
        return bool(users)

    def _check_results(self, draft: Draft) -> bool:
        """Every plan works them out afresh, so nothing is lost."""
        state = draft.state
        results = decode_value(stored := state.fields.get("check_results", NULL))
        if not isinstance(results, list):
            return False
        kept = [
            raw
            for raw, result in zip(decode_items(stored), results, strict=True)
            if _first_reader_of(result) <= self.release
        ]
        if len(kept) < len(results):
            state.fields = {**state.fields, "check_results": to_raw(kept or None)}
        return len(kept) < len(results)

    def _stamp(self, draft: Draft) -> bool:
        """0.12 and 0.13 refuse a state that any later release has stamped."""
        state = draft.state
        if state.writer[: len(self.release)] <= self.release:
            return False
        state.terraform_version = ".".join(map(str, (*self.release, 0)[:3]))
        state.fields = with_field(state.fields, "terraform_version", state.terraform_version)
        return True


def _first_reader_of(result: object) -> tuple[int, ...]:
    """The first release that loads this check result: it must know the kind and the address."""
    fields = result if isinstance(result, dict) else {}
    kind = fields.get("object_kind")
    first = _CHECK_KINDS.get(str(kind), _NEWEST)
    resource = parse_dependency(str(fields.get("config_addr"))) if kind == "resource" else None
    return max(first, _DEPENDENCY_MODES.get(resource.mode, (*_NEWEST, 1))) if resource else first


def _in_terraform_registry(source: Source) -> Source:
    return source._replace(host=TERRAFORM_REGISTRY) if source.host == TOFU_REGISTRY else source


def _names_of_several_sources(state: State) -> set[str]:
    sources = {_in_terraform_registry(p.source) for p in state.providers() if not p.is_legacy}
    names = [source.type for source in sources]
    return {name for name in names if names.count(name) > 1}
