"""What Terraform will trip over after the moves, although the state is valid."""

from collections import defaultdict
from collections.abc import Iterator

from statekit.address.model import Key, format_module, without_keys
from statekit.address.provider import BUILT_IN
from statekit.edit.draft import Draft, Origin
from statekit.errors import some


def warn_of_side_effects(draft: Draft) -> None:
    for name in _mixed_keys(draft):
        draft.warn(
            f"{name} now has keys of more than one kind",
            "Terraform will destroy those that the configuration does not declare.",
        )
    stranded: dict[str, object] = {}
    needed: set[str] = set()
    for address, origin in draft.origins.items():
        if isinstance(origin, Origin):
            provider = draft.state.provider(address)
            if without_keys(address.resource.module)[: len(provider.module)] != provider.module:
                stranded[str(address.resource)] = provider
            if origin.draft is not draft and provider.source != BUILT_IN:
                needed.add(str(provider))
    for name, left_behind in stranded.items():
        draft.warn(
            f"{name} still uses {left_behind}, from a module that it is no longer in",
            "Keep that provider block until the next apply, or use replace_provider with `module`.",
        )
    if needed and (missing := needed - set(map(str, draft.before.providers()))):
        hint = "Add it to the configuration of this state, unless you already have."
        draft.warn(f"this state now needs {some(sorted(missing))}", hint)


def _mixed_keys(draft: Draft) -> Iterator[str]:
    resources = dict.fromkeys(address.resource for address in draft.origins)
    calls: defaultdict[tuple[object, str], set[type[Key]]] = defaultdict(set)
    for resource in resources:
        if len({type(key) for key in draft.state.resources[resource].instances}) > 1:
            yield str(resource)
    touched = {(r.module[:n], step.name) for r in resources for n, step in enumerate(r.module)}
    for module in {resource.module for resource in draft.state.resources} if touched else ():
        for depth, step in enumerate(module):
            calls[module[:depth], step.name].add(type(step.key))
    names = [
        (format_module(parent), name) for parent, name in touched if len(calls[parent, name]) > 1
    ]
    yield from sorted(f"{parent}.module.{name}".lstrip(".") for parent, name in names)
