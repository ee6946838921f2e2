"""Reviewed, reversible surgery on Terraform and OpenTofu state. Only `__all__` is public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from statekit.api import Client, State, apply, backup, load, plan, rollback
    from statekit.errors import (
        Diagnostic,
        LockedError,
        PartlyDoneError,
        RefusedError,
        StatekitError,
    )
    from statekit.results import AttributeChange, Change, Result, StateResult

__all__ = [
    "AttributeChange",
    "Change",
    "Client",
    "Diagnostic",
    "LockedError",
    "PartlyDoneError",
    "RefusedError",
    "Result",
    "State",
    "StateResult",
    "StatekitError",
    "apply",
    "backup",
    "load",
    "plan",
    "rollback",
]


def __getattr__(name: str) -> object:
    """Lazy, so that the command line does not pay for what it does not use."""
    for module in ("errors", "results", "api") if name in __all__ else ():
        if module == "api":
            import_module("statekit.errors").refuse_windows()
        if found := getattr(import_module(f"statekit.{module}"), name, None):
            return found
    raise AttributeError(f"module 'statekit' has no attribute {name!r}")
