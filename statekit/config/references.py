"""References from one part of a module to another, found by the syntax tree and by scope."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Literal, NamedTuple

from msgspec import Struct
from tree_sitter import Node

from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import ancestors, code_children, contains, unwrapped

# As a reference spells it: ("aws_vpc", "main"), ("data", "aws_ami", "base") or ("var", "size").
Name = tuple[str, ...]

THREE_PARTS = ("data", "ephemeral", "action")
_STEPS = ("get_attr", "index", "splat")
_LOOPS = ("for_tuple_expr", "for_object_expr", "template_for")
_OPERATIONS = ("binary_operation", "unary_operation", "operation")


class Role(Enum):
    VALUE = auto()
    DEPENDENCY = auto()  # In `depends_on`.
    TRIGGER = auto()  # In `replace_triggered_by`.
    EXPECTED_FAILURE = auto()
    TARGET = auto()  # What an `import` block or a test's override addresses.
    MOVED_TO = auto()
    MOVED_FROM = auto()
    REMOVED = auto()


_OVERRIDES = ("override_resource", "override_data", "override_module")
# By block and attribute. None is for what looks like a reference, and is none.
_ROLES: dict[tuple[str, str], Role | None] = {
    ("lifecycle", "replace_triggered_by"): Role.TRIGGER,
    ("run", "expect_failures"): Role.EXPECTED_FAILURE,
    ("import", "to"): Role.TARGET,
    ("plan_options", "target"): Role.TARGET,
    ("plan_options", "replace"): Role.TARGET,
    **{(kind, "target"): Role.TARGET for kind in _OVERRIDES},
    ("moved", "to"): Role.MOVED_TO,
    ("moved", "from"): Role.MOVED_FROM,
    ("removed", "from"): Role.REMOVED,
    **{(kind, "provider"): None for kind in ("resource", "import", *THREE_PARTS)},
    **dict.fromkeys([("module", "providers"), ("run", "providers"), ("variable", "type")]),
    **dict.fromkeys([("lifecycle", "ignore_changes"), ("dynamic", "iterator")]),
}


class Step(NamedTuple):
    """One link of a traversal: `.id`, `[0]`, `[*]`, or the legacy splat `.*`."""

    kind: Literal["attribute", "index", "splat", "legacy splat"]
    start: int
    end: int
    inner: Node | None = None  # The attribute's name or the index's expression. None for `.0`.


class Reference(Struct, frozen=True, eq=False):
    file: SourceFile
    root: Node
    name: Name
    last_label: Node  # The last part of the name.
    steps: list[Step]  # Those after the name.
    role: Role

    @property
    def start(self) -> int:
        return self.root.start_byte

    @property
    def name_end(self) -> int:
        return self.last_label.end_byte

    @property
    def end(self) -> int:
        return self.steps[-1].end if self.steps else self.name_end

    @property
    def where(self) -> str:
        return self.file.where(self.root)

    @property
    def expression(self) -> Node | None:
        """The expression that is this reference and nothing more. An operand has none."""
        parent = self.root.parent
        return parent if parent and parent.byte_range == (self.start, self.end) else None

    def attribute_at(self, number: int) -> str | None:
        step = self.steps[number] if number < len(self.steps) else None
        is_attribute = step and step.kind == "attribute"
        return self.file.text(step.inner) if step and step.inner and is_attribute else None

    def labels(self) -> list[Node]:
        """For an address, which may lead into a module: every name in it after its own."""
        return [s.inner for s in self.steps if s.kind == "attribute" and s.inner]


def reference_at(file: SourceFile, root: Node) -> Reference | None:
    """For a `variable_expr`. None if it is a loop's variable, a key or a keyword."""
    first, steps = file.text(root), steps_after(root)
    is_prefixed = first == "resource"
    size = 2 if is_prefixed or first in THREE_PARTS else 1
    labels = [step.inner for step in steps[:size] if step.kind == "attribute" and step.inner]
    if len(labels) < size or (role := _role(file, root)) is None:
        return None
    name = (*[first] * (not is_prefixed), *map(file.text, labels))
    return Reference(file, root, name, labels[-1], steps[size:], role)


def steps_after(term: Node) -> list[Step]:
    """The tree lays them beside the term, and those after a splat inside the splat."""
    steps: list[Step] = []
    node: Node | None = term
    while node:
        following = node.next_sibling
        while following and following.type == "comment":
            following = following.next_sibling
        if following and following.type in _STEPS:
            steps += flattened(node := following)
        else:
            parent = None if following else node.parent
            node = parent if parent and parent.type in _OPERATIONS else None
    return steps


def flattened(node: Node) -> Iterator[Step]:
    inner = code_children(node)[0]
    if node.type == "get_attr":
        yield Step("attribute", *node.byte_range, inner)
    elif node.type == "index":
        expression = code_children(inner)[0] if inner.type == "new_index" else None
        yield Step("index", *node.byte_range, expression)
    else:
        mark = inner.children[0].byte_range
        yield Step("splat" if inner.type == "full_splat" else "legacy splat", *mark)
        for part in code_children(inner):
            yield from flattened(part)


def splat_length(steps: list[Step]) -> int:
    """How many steps the splat at their start applies to each element. A `[0]` after a legacy
    splat picks from its result."""
    if steps[0].kind == "splat":
        return len(steps) - 1
    return next(
        (n for n, step in enumerate(steps[1:]) if step.kind != "attribute" and step.inner),
        len(steps) - 1,
    )


def _role(file: SourceFile, root: Node) -> Role | None:
    role: Role | None = Role.VALUE
    name, is_in_an_index = file.text(root), False
    for node in ancestors(root):
        if binds(file, node, name, root):
            return None
        is_in_an_index |= node.type == "new_index"
        if node.type == "attribute" and not is_in_an_index:
            block = node.parent and node.parent.parent
            kind = Item(file, block).name if block and block.type == "block" else ""
            attribute = Item(file, node).name
            usual = Role.DEPENDENCY if attribute == "depends_on" else Role.VALUE
            role = None if kind == "required_providers" else _ROLES.get((kind, attribute), usual)
    return role


def binds(file: SourceFile, node: Node, name: str, use: Node) -> bool:
    """Whether the node is a loop or a `dynamic` block that gives the name a meaning there."""
    if node.type in _LOOPS:
        variables, collection = loop_head(node)
        return name in map(file.text, variables) and not contains(collection, use)
    if node.type == "block" and (block := Item(file, node)).name == "dynamic":
        iterator, repetition = block.attribute("iterator"), block.attribute("for_each")
        names = [iterator.value_text.strip('"')] if iterator else block.labels
        return name in names and not (repetition and contains(repetition.node, use))
    return False


def loop_head(loop: Node) -> tuple[list[Node], Node]:
    """Its one or two variables, and the collection."""
    head = next(n for n in loop.named_children if n.type in ("for_intro", "template_for_start"))
    parts = code_children(head)
    collection = next(part for part in parts if part.type == "expression")
    return [part for part in parts if part.type == "identifier"], collection


def call_around(file: SourceFile, expression: Node | None) -> tuple[str, Node] | None:
    """The function of which this is an argument, with the call."""
    arguments = expression and expression.parent
    call = arguments.parent if arguments and arguments.type == "function_arguments" else None
    return (file.text(call.named_children[0]), call) if call else None


def function_name(file: SourceFile, expression: Node) -> str | None:
    """If the expression is a call, and nothing more."""
    call = unwrapped(expression)
    return file.text(call.named_children[0]) if call.type == "function_call" else None


def plain(expression: Node) -> Node:
    """Without the parentheses around it, or the quotes of "${...}"."""
    while True:
        node = unwrapped(expression)
        parts = [n for n in code_children(node) if not n.type.endswith(("_start", "_end"))]
        if node.type != "quoted_template" or [n.type for n in parts] != ["template_interpolation"]:
            return node
        if parts[0].end_byte - parts[0].start_byte != node.end_byte - node.start_byte - 2:
            return node  # Blanks around it make it a string.
        expression = next(n for n in parts[0].named_children if n.type == "expression")
