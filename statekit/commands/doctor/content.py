"""Findings that need nothing but the state."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from statekit.address.dependency import parse_dependency
from statekit.address.model import InstanceAddress, format_module
from statekit.address.provider import Provider
from statekit.errors import Diagnostic, Severity, StatekitError, some
from statekit.state.dependency_graph import cycles, resolved, stored_dependencies
from statekit.state.model import State
from statekit.state.objects import Object, objects_of


def finding(
    code: str, severity: Severity, message: str, hint: str, addresses: Iterable[object] = ()
) -> Diagnostic:
    names = tuple(dict.fromkeys(map(str, addresses)))
    return Diagnostic(message, hint, None, severity, code, names)


def readable_providers(state: State) -> dict[InstanceAddress, Provider]:
    providers = {}
    for address, _ in state.instances():
        with suppress(StatekitError):  # Reported as bad-provider.
            providers[address] = state.provider(address)
    return providers


def check_providers(
    providers: dict[InstanceAddress, Provider], of_old_addresses: Severity | None
) -> Iterator[Diagnostic]:
    legacy = {address: found for address, found in providers.items() if found.is_legacy}
    if legacy and of_old_addresses:
        names = some(sorted({found.source.type for found in legacy.values()}))
        yield finding(
            "legacy-provider",
            of_old_addresses,
            f"Terraform 0.14 and later refuse the old provider address of {names}",
            "Run `statekit upgrade --to 1.x`.",
            (address.resource for address in legacy),
        )
    if keyed := [address for address, found in providers.items() if found.key is not None]:
        yield finding(
            "tofu-only",
            "info",
            "Terraform would silently drop these, which use OpenTofu's provider for_each",
            "Run only OpenTofu on this state.",
            (address.resource for address in keyed),
        )


class Marks:
    """Gathered in the one pass that decodes every object."""

    def __init__(self) -> None:
        self.tainted: list[InstanceAddress] = []
        self.deposed: list[InstanceAddress] = []
        self.flat: list[InstanceAddress] = []

    def objects(self, state: State) -> Iterator[tuple[InstanceAddress, Object]]:
        for address, instance in state.instances():
            for found in objects_of(state, instance):
                self.tainted += [address] * (found.tainted and not found.deposed)
                self.deposed += [address] * bool(found.deposed)
                self.flat += [address] * (found.is_flat and bool(found.attributes))
                yield address, found

    def findings(self) -> Iterator[Diagnostic]:
        if self.tainted:
            name = shlex.quote(str(self.tainted[0])) if len(self.tainted) == 1 else "ADDRESS"
            message = "the next apply will replace these instances"
            hint = f"To keep one that is sound, run `statekit untaint {name}`."
            yield finding("tainted", "warning", message, hint, self.tainted)
        if self.deposed:
            message = "a failed replacement left an old object behind"
            hint = (
                "Run `terraform apply`, which destroys it. To forget it instead, use a "
                "`remove` step with `deposed: all`."
            )
            yield finding("deposed", "warning", message, hint, self.deposed)
        if self.flat:
            message = "some providers reject these flat attributes"
            hint = "Run `statekit upgrade --to 1.x --dir FOLDER --binary terraform`."
            yield finding("flat-attributes", "warning", message, hint, self.flat)


def check_keys(state: State) -> Iterator[Diagnostic]:
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    for address, resource in state.resources.items():
        if len(found := {type(key) for key in resource.instances}) > 1:
            kinds[str(address)] = found
    for module in {address.module for address, found in state.resources.items() if found.instances}:
        for depth, step in enumerate(module):
            call = format_module((*module[:depth], step._replace(key=None)))
            kinds[call].add(type(step.key))
    if mixed := sorted(name for name, found in kinds.items() if len(found) > 1):
        yield finding(
            "mixed-keys",
            "warning",
            "these have keys of more than one kind",
            "Terraform will destroy all but one kind. Finish the change with a `rekey` step or "
            "`statekit mv`.",
            mixed,
        )


def check_dependencies(state: State) -> Iterator[Diagnostic]:
    graph = stored_dependencies(state)
    # What does not parse is the loader's to report.
    stored = {text: parse_dependency(text) for text in set().union(*graph.values())}
    if strange := sorted(text for text, found in stored.items() if found and not found.is_known):
        yield finding(
            "invalid-state",
            "warning",
            "Terraform 1.15 refuses a dependency of these",
            f"It is {some(strange, 5)}. If a later Terraform wrote it, all is well. If not, an "
            "`unset` step takes it out.",
            (name for name, needs in graph.items() if needs.intersection(strange)),
        )
    needed = resolved(graph)
    absent = set().union(*needed.values()) - graph.keys()
    dangling = [name for name, needs in needed.items() if needs & absent]
    if dangling:
        gone = some(sorted(absent), 5)
        yield finding(
            "dangling-dependency",
            "info",
            "these depend on something that is gone",
            f"The state does not hold {gone}. That is harmless: the next `terraform apply` "
            "rewrites the dependency, and so can an `unset` step.",
            dangling,
        )
    for members in cycles(needed):
        yield finding(
            "dependency-cycle",
            "error",
            "these depend on each other in a cycle",
            "Terraform cannot destroy them. Break the cycle with an `unset` step that names one "
            "of them under `dependencies`.",
            members,
        )
