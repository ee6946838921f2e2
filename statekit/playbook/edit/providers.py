"""Giving instances another provider, in either format."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.address.provider import BUILT_IN, TERRAFORM_REGISTRY, TOFU_REGISTRY, Provider, Source
from statekit.errors import StatekitError, some
from statekit.playbook.edit.draft import Draft
from statekit.state.model import State


def set_providers(state: State, providers: Mapping[InstanceAddress, Provider]) -> None:
    by_resource: defaultdict[ResourceAddress, list[InstanceAddress]] = defaultdict(list)
    for address in providers:
        by_resource[address.resource].append(address)
    for resource, members in by_resource.items():
        # Only its key may differ between them, with OpenTofu's provider for_each.
        only_keys_change = all(providers[a][:3] == state.provider(a)[:3] for a in members)
        if len(members) < len(state.resources[resource].instances) and not only_keys_change:
            raise StatekitError(
                f"only {some(members)} of {resource} would change provider",
                "The instances of a resource share one. Select the whole resource.",
            )
    for address, provider in providers.items():
        edited, instance, text = state.edit(address.resource), state[address], str(provider)
        if instance.provider or state.format == 3:
            entries = instance.entries_with("provider", text)
            edited.instances[address.key] = replace(instance, entries=entries, provider=text)
        else:
            edited.provider = text


def registry_of(state: State) -> str:
    hosts = {provider.source.host for provider in state.providers()}
    return TOFU_REGISTRY if TOFU_REGISTRY in hosts else TERRAFORM_REGISTRY


def check_readable_in(
    destination: Draft, source: State, location: str, addresses: Iterable[InstanceAddress]
) -> None:
    """The destination's Terraform silently drops a resource whose provider it cannot read."""
    given = {source.provider(address) for address in addresses}
    used = destination.state.providers() if given else set()
    is_short = {provider.is_short for provider in used} or {destination.state.writer < (0, 13)}
    registries = {p.source.host for p in used if (p.source.host or "").startswith("registry.")}
    for provider in given - used:
        host = provider.source.host or ""
        other_registry = registries and host.startswith("registry.") and host not in registries
        new_state = destination.state.serial == 0 and not used
        if (provider.is_short not in is_short and not new_state) or other_registry:
            raise StatekitError(
                f"{destination.location} does not spell providers as {location} does: {provider}",
                "Both must name providers in the same way. Run `statekit upgrade` on one. An "
                "earlier content must first be saved as a file, with `statekit pull -o FILE`.",
            )


_BY_HASHICORP = (
    "archive aws azuread azurerm cloudinit consul dns external google google-beta helm http "
    "kubernetes local nomad null random template tfe time tls vault"
)
_ELSEWHERE = (
    "cloudflare/cloudflare cyrilgdn/postgresql datadog/datadog digitalocean/digitalocean "
    "fastly/fastly gitlabhq/gitlab grafana/grafana heroku/heroku hetznercloud/hcloud "
    "integrations/github kreuzwerker/docker linode/linode newrelic/newrelic okta/okta oracle/oci "
    "pagerduty/pagerduty terraform-provider-openstack/openstack"
)

KNOWN_PROVIDERS = {
    "terraform": BUILT_IN,
    **{name: Source(None, "hashicorp", name) for name in _BY_HASHICORP.split()},
    **{
        name: Source(None, namespace, name)
        for namespace, name in (source.split("/") for source in _ELSEWHERE.split())
    },
}
