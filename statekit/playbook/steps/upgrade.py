"""`upgrade`: a state straight to what a later Terraform or OpenTofu reads."""

from collections import defaultdict

from msgspec import Raw, Struct
from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ModulePath, ResourceAddress, is_identifier
from statekit.address.provider import (
    TERRAFORM_REGISTRY,
    TOFU_REGISTRY,
    Provider,
    Source,
    parse_provider,
    parse_source,
)
from statekit.errors import Problems, StatekitError, some
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.flat_objects import type_flat_objects
from statekit.playbook.edit.moves import move_with_modules
from statekit.playbook.edit.providers import KNOWN_PROVIDERS, set_providers
from statekit.playbook.edit.spec import Scope, Spec
from statekit.state.convert import to_format_4
from statekit.state.model import FORMAT_3_RELEASE, FORMAT_4_RELEASE, State, version_tuple
from statekit.state.objects import v3_objects
from statekit.state.text import decode_fields, decode_value, encode, with_field

# The oldest release of each line, which every later one accepts as the state's writer.
_LINES = {"1.x": "1.0.0", "1": "1.0.0", "tofu": "1.6.0"}


class Upgrade(Struct, frozen=True):
    to: str
    version: str
    providers: dict[str, Source]
    digit_prefix: str | None

    @classmethod
    def of(cls, spec: Spec) -> "Upgrade":
        to = (spec.text("to") or "").lower()
        release = FORMAT_4_RELEASE.fullmatch(to.removesuffix(".x"))
        if FORMAT_3_RELEASE.fullmatch(to):
            raise _cannot_downgrade(f"{to} reads only format 3")
        if to not in _LINES and not release:
            raise StatekitError(
                f"{to!r} is not a target to upgrade to",
                "Give 0.12, 0.13, 1.x, tofu, or a release between them such as 1.5.",
            )
        version = release[1] + (release[2] or ".0") if release else _LINES[to]
        given = spec.fields.get("providers", {})
        providers = {name: parse_source(spec.wrap(text).text()) for name, text in given.items()}
        if bare := [name for name, source in providers.items() if source.namespace in (None, "-")]:
            raise StatekitError(
                f"the source of {some(bare)} has no namespace", "Write NAMESPACE/TYPE."
            )
        if (prefix := spec.text("digit_prefix")) is not None and not is_identifier(prefix):
            raise StatekitError("no name can begin with that `digit_prefix`", "Write _.")
        return cls(to, version, providers, prefix)

    def run(self, scope: Scope) -> None:
        if self.digit_prefix:
            _prefix_names(scope.draft, self.digit_prefix)
        draft, old = scope.draft, scope.draft.state
        self._refuse_to_go_down(old)
        draft.state = old.copy()
        is_past_0_12 = version_tuple(self.version) >= (0, 13)
        is_newer = version_tuple(self.version) > old.writer
        version = self.version if is_newer else old.terraform_version
        if changed := old.format == 3:
            entries = ((a, decode_value(instance.entries[0])) for a, instance in old.instances())
            draft.remove([address for address, entry in entries if not v3_objects(entry)])
            draft.state = to_format_4(draft.state, version)
        if is_past_0_12:
            changed |= self._give_full_addresses(draft)
            if old.writer < (0, 13):
                _drop_0_12_fields(draft.state)
        if is_past_0_12 or draft.configuration_source.is_requested:
            changed |= type_flat_objects(scope)
            if changed:
                _key_lone_instances(draft)
        if not changed:
            draft.state = old
            scope.already_applied(f"the state needs no change for {self.to}")
            return
        state = draft.state
        state.terraform_version, draft.upgraded = version, True
        state.fields = with_field(state.fields, "terraform_version", version, "serial")

    def _refuse_to_go_down(self, state: State) -> None:
        parts = len(self.to.removesuffix(".x").split("."))
        is_lower = version_tuple(self.version)[:parts] < state.writer[:parts]
        if is_lower and self.to != "tofu":
            raise _cannot_downgrade(
                f"the state was written by {state.terraform_version}, after {self.to}"
            )
        if self.to != "tofu" and any(p.source.host == TOFU_REGISTRY for p in state.providers()):
            raise StatekitError(
                "the state names its providers as OpenTofu does",
                "Use `--to tofu`. To leave OpenTofu, run `statekit downgrade --to terraform`.",
            )

    def _give_full_addresses(self, draft: Draft) -> bool:
        state = draft.state
        unknown: defaultdict[str, list[ResourceAddress]] = defaultdict(list)

        def full(old: Provider, resource: ResourceAddress) -> Provider:
            source = self._source(draft, old, resource)
            if source is None:
                unknown[old.source.type].append(resource)
            return old._replace(source=source or old.source)

        edits: dict[InstanceAddress, Provider] = {}
        empty_resources: dict[ResourceAddress, Provider] = {}
        for resource, content in state.resources.items():
            for address in (InstanceAddress(resource, key) for key in content.instances):
                if (new := full(old := state.provider(address), resource)) != old:
                    edits[address] = new
            if not content.instances and content.provider:
                old = parse_provider(content.provider)
                if (new := full(old, resource)) != old:
                    empty_resources[resource] = new
        problems = Problems()
        for name, users in unknown.items():
            problems.add(
                f"the source of the provider {name} is unknown; "
                f"it is used by {some(dict.fromkeys(users), 3)}",
                f"Pass --provider {name}=NAMESPACE/{name}, or list it in the step's `providers`.",
            )
        problems.raise_any()
        set_providers(state, edits)
        for resource, provider in empty_resources.items():
            state.edit(resource).provider = str(provider)
        return bool(edits or empty_resources)

    def _source(self, draft: Draft, old: Provider, resource: ResourceAddress) -> Source | None:
        name, registry = old.source.type, TOFU_REGISTRY if self.to == "tofu" else TERRAFORM_REGISTRY
        if not old.is_legacy and (self.to != "tofu" or old.source.host != TERRAFORM_REGISTRY):
            return old.source
        found = self.providers.get(name) or draft.configuration_source.source(name, resource.module)
        if not old.is_legacy and found != old.source:  # OpenTofu keeps a host that is spelt out.
            return old.source._replace(host=registry)
        found = found or KNOWN_PROVIDERS.get(name)
        return found and found._replace(host=found.host or registry)


def _prefix_names(draft: Draft, prefix: str) -> None:
    """For the resources, modules and provider aliases whose names begin with a digit."""

    def valid(name: str) -> str:
        return prefix + name if name[:1].isdigit() else name

    def valid_path(path: ModulePath) -> ModulePath:
        return tuple(step._replace(name=valid(step.name)) for step in path)

    moves, providers = {}, {}
    for address, _ in draft.state.instances():
        old, provider = address.resource, draft.state.provider(address)
        new = old._replace(module=valid_path(old.module), name=valid(old.name))
        if new != old:
            moves[address] = address._replace(resource=new)
        alias = provider.alias and valid(provider.alias)
        if (
            renamed := provider._replace(module=valid_path(provider.module), alias=alias)
        ) != provider:
            providers[address] = renamed
    set_providers(draft.state, providers)
    modules = {old.resource.module: new.resource.module for old, new in moves.items()}
    move_with_modules(draft, moves, modules, draft)


def _cannot_downgrade(reason: str) -> StatekitError:
    return StatekitError(
        f"{reason}, and an upgrade never goes down",
        "`statekit downgrade` goes back as far as 0.12. `statekit log` lists older contents "
        "of the state; `statekit rollback` restores one.",
    )


def _drop_0_12_fields(state: State) -> None:
    """Later releases discard them, and OpenTofu gives `depends_on` another meaning."""
    for address in list(state.resources):
        resource = state.edit(address)
        fields = decode_fields(resource.entry or b"{}")
        kept = {name: raw for name, raw in fields.items() if name not in ("each", "instances")}
        resource.entry = Raw(encode({**kept, "instances": []}))
        for key, instance in resource.instances.items():
            if instance.depends_on:
                entries = instance.entries_with("depends_on", None)
                resource.instances[key] = replace(instance, entries=entries, depends_on=())


def _key_lone_instances(draft: Draft) -> None:
    """Format 3 gave `count = 1` no index. Only the configuration can tell."""
    lone = [
        a for a, resource in draft.state.resources.items() if resource.instances.keys() == {None}
    ]
    counted = filter(draft.configuration_source.is_counted, lone)
    draft.move({InstanceAddress(address): InstanceAddress(address, 0) for address in counted})
