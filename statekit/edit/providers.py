"""Giving instances another provider, in either format."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.address.provider import TERRAFORM_REGISTRY, TOFU_REGISTRY, Provider
from statekit.errors import StatekitError, some
from statekit.state.model import State


def set_providers(state: State, providers: Mapping[InstanceAddress, Provider]) -> None:
    by_resource: defaultdict[ResourceAddress, list[InstanceAddress]] = defaultdict(list)
    for address in providers:
        by_resource[address.resource].append(address)
    for resource, members in by_resource.items():
        if len(members) < len(state.resources[resource].instances):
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
