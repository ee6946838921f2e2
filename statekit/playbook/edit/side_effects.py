"""What Terraform will trip over after the moves, although the state is valid."""

from collections import defaultdict
from collections.abc import Iterator

from statekit.address.model import InstanceAddress, Key, format_module, without_keys
from statekit.address.provider import BUILT_IN
from statekit.errors import some, warning
from statekit.playbook.edit.draft import Draft, EditKind, Origin
from statekit.state.model import State
from statekit.state.objects import main_object


def report_mixed_keys(draft: Draft, *, is_whole_change: bool) -> None:
    """One `mv` of several leaves them on the way. A playbook that does has missed a move."""
    hint = "Terraform will destroy those that the configuration does not declare."
    for name in _mixed_keys(draft):
        text = f"{name} now has keys of more than one kind"
        if is_whole_change:
            draft.risk("mixed-keys", text, f"{hint} Give every instance its new key.")
        else:
            draft.warn(text, hint)


def report_restored_taints(draft: Draft) -> None:
    """Once every step has run, since a later one may untaint them."""

    def is_tainted(state: State, address: InstanceAddress) -> bool:
        return main_object(state, state[address]).tainted

    updated = (
        a
        for a, edit in draft.edits.items()
        if EditKind.UPDATED in edit and EditKind.TAINTED not in edit
    )
    tainted = [
        address
        for address in updated
        if (origin := draft.origin_of(address)) and is_tainted(draft.state, address)
        if not is_tainted(origin.draft.before, origin.address)
    ]
    if tainted:
        draft.risk(
            "restores-taint",
            f"this run brings back the taint of {some(tainted)}, and so causes its replacement",
            "To keep the object, use a playbook with an `untaint` step after the `restore` step.",
        )


def warn_of_side_effects(draft: Draft) -> None:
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
        draft.caveats.append(warning(f"this state now needs {some(sorted(missing))}", hint))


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
