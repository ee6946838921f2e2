"""What is known of a value: its type in the new code, and the one that it had in 0.11.

In 0.11 every variable, local value, output and attribute held strings, or lists and maps of them.
Numbers and bools lived only inside one interpolation. The new code keeps a lone number or bool as
such, and converts it where that would show. A list or a map holds only strings, as it did.
"""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NamedTuple


class Shape(Enum):
    NOTHING = auto()  # As of the elements of an empty list.
    STRING = auto()
    NUMBER = auto()
    BOOL = auto()
    LIST = auto()
    MAP = auto()
    MIXED = auto()
    UNKNOWN = auto()


class Old(Enum):
    STRING = auto()
    INT = auto()
    FLOAT = auto()
    BOOL = auto()


class Trait(Enum):
    """What a value may be. One that has several sources has the traits of all."""

    DIGITS = auto()  # A bool that was "1" or "0", as a literal in the code became.
    WORDS = auto()  # A bool that was "true" or "false", as the result of an expression became.
    NEGATIVE = auto()
    FRACTION = auto()
    EMPTY = auto()  # The empty string.
    TEXT = auto()  # A string that is no bool.
    PATH = auto()  # It holds `path.module` or `path.root`, which were absolute.
    SET = auto()


class Kind(NamedTuple):
    shape: Shape
    old: Old = Old.STRING
    traits: frozenset[Trait] = frozenset()
    element: "Kind | None" = None
    # The variables that gave a bool both spellings. Each must become a string if that shows.
    origins: frozenset[object] = frozenset()

    def having(self, *traits: Trait) -> "Kind":
        return self._replace(traits=self.traits.union(traits))

    @property
    def is_primitive(self) -> bool:
        return self.shape in (Shape.STRING, Shape.NUMBER, Shape.BOOL)

    @property
    def of_element(self) -> "Kind":
        return self.element or UNKNOWN

    @property
    def stored(self) -> "Kind":
        """After it has passed through a string, as it did on leaving an interpolation."""
        return self._replace(old=Old.STRING)


NOTHING, UNKNOWN = Kind(Shape.NOTHING), Kind(Shape.UNKNOWN)
STRING = Kind(Shape.STRING).having(Trait.TEXT)
INT, FLOAT = Kind(Shape.NUMBER, Old.INT), Kind(Shape.NUMBER, Old.FLOAT)
BOOL = Kind(Shape.BOOL, Old.BOOL).having(Trait.WORDS)


def list_of(element: Kind) -> Kind:
    return Kind(Shape.LIST, element=element)


def map_of(element: Kind) -> Kind:
    return Kind(Shape.MAP, element=element)


def joined(kinds: Iterable[Kind]) -> Kind:
    """That of a value which may be any of those. Different primitives meet as strings."""
    known = [kind for kind in kinds if kind.shape is not Shape.NOTHING]
    shapes = {kind.shape for kind in known}
    traits = frozenset[Trait]().union(*(kind.traits for kind in known))
    if len(shapes) == 1:
        inner = joined(kind.of_element for kind in known) if known[0].element else None
        origins = frozenset[object]().union(*(kind.origins for kind in known))
        return Kind(known[0].shape, known[0].old, traits, inner, origins)
    certain = [kind for kind in known if kind.shape is not Shape.UNKNOWN]
    if not certain:
        return NOTHING
    if all(kind.is_primitive for kind in certain):
        return STRING.having(*traits)
    shapes -= {Shape.UNKNOWN}
    return Kind(shapes.pop(), element=UNKNOWN) if len(shapes) == 1 else Kind(Shape.MIXED)


def of_attribute(kind: Any) -> Kind:
    """For a type as a provider's schema gives it."""
    if isinstance(kind, list):
        if kind[0] == "object":
            return map_of(UNKNOWN)
        inner = of_attribute(kind[1])
        return (
            map_of(inner)
            if kind[0] == "map"
            else list_of(inner).having(*[Trait.SET] * (kind[0] == "set"))
        )
    return {"string": STRING, "number": INT.stored, "bool": BOOL.stored}.get(kind, UNKNOWN)


def type_for(kind: Kind) -> Any:
    """As a schema would give it. None if any value must be taken as it is."""
    if kind.shape in (Shape.LIST, Shape.MAP):
        inner = type_for(kind.of_element)
        is_open = kind.of_element.shape in (Shape.NOTHING, Shape.UNKNOWN)
        return [kind.shape.name.lower(), inner or "any"] if inner or is_open else None
    return kind.shape.name.lower() if kind.is_primitive else None


def spelt(kind: Any) -> str:
    return f"{kind[0]}({spelt(kind[1])})" if isinstance(kind, list) else kind or "any"
