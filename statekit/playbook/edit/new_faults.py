"""What `doctor` calls an error, and an edit must therefore not add to a state."""

from collections.abc import Iterator

from statekit.errors import Diagnostic, some
from statekit.state.dependency_graph import cycles_of
from statekit.state.model import State


def new_cycles(before: State, after: State) -> Iterator[Diagnostic]:
    """A state that had one may keep it under other names, so they are only counted."""
    found = cycles_of(after)
    old = cycles_of(before) if found else []
    for members in (each for each in found if each not in old and len(found) > len(old)):
        yield Diagnostic(
            f"{some(members)} would depend on each other in a cycle",
            "Terraform could not destroy them. Take out the dependency that no longer holds. In a "
            "playbook, an `unset` step does that under `dependencies`.",
            code="dependency-cycle",
            addresses=tuple(members),
        )


def new_legacy_providers(before: State, after: State) -> Iterator[Diagnostic]:
    """A state that goes back to 0.12 or 0.13 as a whole may have them."""
    legacy = [p for p in after.providers() if p.is_legacy] if after.writer >= (0, 14) else []
    if legacy and before.count() and not any(p.is_legacy for p in before.providers()):
        yield Diagnostic(
            f"the state would name {some(sorted(map(str, legacy)))}, an old form of address that "
            "Terraform 0.14 and later refuse",
            "Give the provider its namespace. `statekit downgrade` goes back to 0.12 or 0.13.",
            code="legacy-provider",
        )
