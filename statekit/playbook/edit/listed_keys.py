"""New keys that a list in the code gives, by position."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from statekit.address.model import ModulePath, format_module, normal_key, without_keys
from statekit.config.evaluated import Evaluated
from statekit.diff.secrets import Secrets
from statekit.errors import StatekitError
from statekit.hcl.file import SourceFile
from statekit.playbook.edit.draft import Draft


def checked_expression(text: str) -> str:
    """It goes into a scratch copy of the code, where it must be a value and nothing more."""
    try:
        items = SourceFile(Path("list"), f"list = (\n{text}\n)\n".encode()).items
    except StatekitError:
        items = []
    if len(items) != 1:
        raise StatekitError("`list` is not one HCL expression", "Write it as list: var.names.")
    return text


def keys_in(found: Evaluated, attribute: str | None = None) -> list[str]:
    """Its elements, or that attribute of each, as the keys of `for_each`."""
    inner = (attribute,) if attribute else ()
    if () in found.unknown or () in found.sensitive:
        raise sensitive_keys() if () in found.sensitive else unknown_keys()
    if not isinstance(found.value, list):
        raise StatekitError("the keys do not come from a list", "Check the expression.")
    keys = []
    for number, element in enumerate(found.value):
        if found.is_unknown(number, *inner) or found.is_sensitive(number, *inner):
            raise sensitive_keys() if found.is_sensitive(number, *inner) else unknown_keys()
        key = element.get(attribute) if attribute and isinstance(element, dict) else element
        if not isinstance(key, str | int | float | Decimal) or (attribute and key is element):
            what = f"has no `{attribute}` that is" if attribute else "is not"
            raise StatekitError(f"element {number} {what} a string or a number", "Check the list.")
        keys.append(str(normal_key(str(key).lower() if isinstance(key, bool) else str(key))))
    return keys


def sensitive_keys() -> StatekitError:
    hint = "A key is shown in every plan. Use one that is no secret."
    return StatekitError("the keys are sensitive", hint, code="unusable-keys")


def unknown_keys() -> StatekitError:
    hint = "`for_each` needs its keys during the plan. Use names that the code itself gives."
    return StatekitError("the keys are not known before an apply", hint, code="unusable-keys")


def listed_keys(
    draft: Draft, expression: str, modules: Iterable[ModulePath]
) -> dict[ModulePath, list[str]]:
    """For each of those module instances, since each may be given another list."""
    alike: defaultdict[ModulePath, list[ModulePath]] = defaultdict(list)
    for module in dict.fromkeys(modules):
        alike[without_keys(module)].append(module)
    keys = {}
    for instances in alike.values():
        found = {each.module: each for each in evaluate(draft, expression, instances)}
        for module in instances:
            if module not in found:
                raise StatekitError(
                    f"no plan gives `list` a value in {format_module(module) or 'the root module'}",
                    "Check that the code has that module and that list, and can be planned.",
                )
            keys[module] = keys_in(found[module])
    return keys


def evaluate(draft: Draft, expression: str, modules: list[ModulePath]) -> list[Evaluated]:
    try:
        return draft.configuration_source.evaluate(expression, modules, draft)
    except StatekitError as error:
        scrub = Secrets.of(draft.before).scrub
        cleaned = (replace(found, hint=scrub(found.hint or "")) for found in error.diagnostics)
        raise StatekitError.of(cleaned) from None
