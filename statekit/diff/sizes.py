"""How large the sources of moves were, which shows whether a module or a resource moved whole."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from statekit.address.model import format_module
from statekit.address.parts import Parts, enclosing
from statekit.results import Change, Sizes
from statekit.state.model import State


def sizes_of_sources(before: State, changes: Iterable[Change]) -> Sizes:
    leaving = (c.source or "" for c in changes if c.action == "move" and not c.from_state)
    sources = {Parts.of(source)[:2] for source in leaving}
    if not sources:
        return {}
    modules, sizes, text_of = Counter[str](), Counter[str](), cache(format_module)
    for address, resource in before.resources.items():
        modules[module := text_of(address.module)] += resource.size
        if (module, address.local) in sources:
            sizes[str(address)] = resource.size
    left = {outer for module in {module for module, _ in sources} for outer in enclosing(module)}
    for module, size in modules.items():
        sizes.update(dict.fromkeys(left.intersection(enclosing(module)), size))
    return sizes
