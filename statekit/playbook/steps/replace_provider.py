"""`replace_provider`: another source, alias or module for a provider."""

from msgspec import Struct

from statekit.address.model import InstanceAddress, Key, ModulePath, is_identifier
from statekit.address.pattern import Captures, Match, Pattern, parse_module
from statekit.address.provider import (
    LEGACY_NAMESPACE,
    PUBLIC_REGISTRIES,
    Provider,
    Source,
    parse_provider,
    parse_source,
)
from statekit.errors import StatekitError, some
from statekit.playbook.edit.providers import registry_of, set_providers
from statekit.playbook.edit.selection import Filter
from statekit.playbook.edit.spec import Scope, Spec
from statekit.state.model import State
from statekit.state.text import with_field


class ReplaceProvider(Struct, frozen=True):
    old: Source
    old_configuration: Provider | None  # Set when `from` names one alias or module.
    new: Source | None
    alias: str | None  # "" is no alias, and None leaves it alone.
    module: ModulePath | None
    key: Key  # Of an instance of OpenTofu's provider for_each. None leaves it alone.
    only: list[Pattern]
    filter: Filter

    @classmethod
    def of(cls, spec: Spec) -> "ReplaceProvider":
        old, old_configuration = _read(spec.text("from") or "", spec)
        new, new_configuration = _read(text, spec) if (text := spec.text("to")) else (None, None)
        alias, module_text = spec.text("alias"), spec.text("module")
        module = None if module_text is None else _read_module(module_text)
        if new_configuration:
            alias = new_configuration.alias or "" if alias is None else alias
            module = new_configuration.module if module is None else module
        if alias and not is_identifier(alias):
            raise StatekitError(f"{alias!r} is not a valid alias", 'Give a name, or "" for none.')
        if new is None and alias is None and module is None:
            raise StatekitError("nothing to replace it with", "Give `to`, `alias` or `module`.")
        only = spec.patterns("only")
        key = new_configuration.key if new_configuration else None
        return cls(old, old_configuration, new, alias, module, key, only, Filter.of(spec))

    def run(self, scope: Scope) -> None:
        state = scope.draft.state
        providers = {address: state.provider(address) for address in self._in_scope(scope)}
        sources = (Match(a, Captures(), 0) for a, found in providers.items() if self._is_old(found))
        chosen = [match.address for match in self.filter.narrow(state, sources)]
        registry = registry_of(state)
        replacements = {
            old: self._replace(state, old, registry) for old in {providers[a] for a in chosen}
        }
        edits = {a: new for a in chosen if (new := replacements[providers[a]]) != providers[a]}
        if not edits:
            self._nothing_to_do(scope, set(providers.values()), has_matched=bool(chosen))
            return
        if keyless := [a for a, new in edits.items() if new.key and providers[a].key is None]:
            raise StatekitError(
                f"the provider of {some(keyless)} has no key to replace",
                "Leave the key out. OpenTofu records it at the next apply.",
            )
        set_providers(state, edits)
        for address, resource in list(state.resources.items()) if not self.only else ():
            if not resource.instances and resource.provider:  # `count = 0`, as 0.12 stores it.
                old = parse_provider(resource.provider)
                if self._is_old(old):
                    state.edit(address).provider = str(self._replace(state, old, registry))
        if state.writer < (0, 13) and any(not new.is_short for new in replacements.values()):
            _shut_out_0_12(scope)

    def _in_scope(self, scope: Scope) -> list[InstanceAddress]:
        state = scope.draft.state
        if not self.only:
            return [address for address, _ in state.instances()]
        for pattern in self.only:
            if not state.select(pattern):
                self.filter.nothing_matched(scope, pattern)
        return [match.address for pattern in self.only for match in state.select(pattern)]

    def _is_old(self, provider: Provider) -> bool:
        exact = self.old_configuration
        if exact and (exact.module, exact.alias) != (provider.module, provider.alias):
            return False
        if exact and exact.key not in (None, provider.key):
            return False
        return self.old.means(provider.source)

    def _replace(self, state: State, old: Provider, registry: str) -> Provider:
        alias = old.alias if self.alias is None else self.alias or None
        if old.key is not None and alias is None:
            raise StatekitError(f"{old} has a key, so it needs an alias", "Give it one.")
        module = old.module if self.module is None else self.module
        key = old.key if self.key is None else self.key
        return Provider(self._new_source(state, old, registry), module, alias, key)

    def _new_source(self, state: State, old: Provider, registry: str) -> Source:
        new = self.new
        rewires = self.alias is not None or self.module is not None
        if new is None or (new.namespace is None and new.type == old.source.type and rewires):
            return old.source
        if old.is_short and new.namespace == LEGACY_NAMESPACE:
            return Source(None, None, new.type)
        if new.namespace is None and old.is_short and new.type != old.source.type:
            return new
        if state.format == 3:
            raise StatekitError(
                f"format 3 cannot hold the provider address {new}",
                f"Run `statekit upgrade --to 1.x --provider {old.source.type}={new}` instead.",
            )
        if new.namespace is None:
            raise StatekitError(
                f"{new} names no namespace, and statekit does not assume one",
                f"Write NAMESPACE/{new}, as in the configuration's required_providers.",
            )
        kept_host = old.source.host if old.source.host in PUBLIC_REGISTRIES else registry
        return new._replace(host=new.host or kept_host)

    def _nothing_to_do(self, scope: Scope, present: set[Provider], *, has_matched: bool) -> None:
        wanted, old = self.new or self.old, self.old_configuration or self.old
        problem = f"nothing selected uses the provider {old}"
        advice = f"In use: {some(sorted(map(str, present))) or 'none'}."
        if has_matched:
            scope.already_applied(f"nothing is left to change from {self.old} to {wanted}")
        elif self.filter.optional:
            scope.draft.note(f"skipped: nothing uses {self.old}", scope.where)
        elif any(map(self._is_new, present & scope.draft.start.providers())):
            self.filter.found_no_work(
                scope, problem, advice, lambda state: any(map(self._is_old, state.providers()))
            )
        else:
            raise StatekitError(problem, advice, code="no-match")

    def _is_new(self, provider: Provider) -> bool:
        return (
            (self.new or self.old).means(provider.source)
            and self.alias in (None, provider.alias or "")
            and self.module in (None, provider.module)
            and self.key in (None, provider.key)
        )


def _shut_out_0_12(scope: Scope) -> None:
    """0.12 silently drops a resource whose provider has a full address, but it refuses a state
    that a later release has stamped."""
    draft, state = scope.draft, scope.draft.state
    state.terraform_version, draft.is_restamped = "0.13.0", True
    state.fields = with_field(state.fields, "terraform_version", "0.13.0", "serial")
    draft.note(
        "terraform_version becomes 0.13.0, since Terraform 0.12 cannot read the new address",
        scope.where,
    )


def _read(text: str, spec: Spec) -> tuple[Source, Provider | None]:
    if not text.startswith(("provider.", "provider[", "module.")):
        return parse_source(text), None
    provider = parse_provider(text, bare_keys=spec.from_command_line)
    source = provider.source._replace(namespace=provider.source.namespace or LEGACY_NAMESPACE)
    return source, provider if provider.alias or provider.module else None


def _read_module(text: str) -> ModulePath:
    module = parse_module(text)
    if any(step.key is not None for step in module):
        raise StatekitError(
            f"a provider's module cannot have a key, as {text} does", "Leave the key out."
        )
    return module
