"""Answering a refactoring's questions with real plans of the code as it is."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from statekit.address.model import ResourceAddress
from statekit.address.provider import Source
from statekit.commands.refactor.roots import Environment, with_states
from statekit.commands.refactor.sandbox import Sandbox
from statekit.config.evaluated import Evaluated
from statekit.config.module import Module
from statekit.config.references import Name
from statekit.errors import StatekitError
from statekit.refactor.context import Facts
from statekit.services import Services
from statekit.state.schemas import Schemas


class PlannedFacts(Facts):
    def __init__(self, services: Services, environments: Sequence[Environment]) -> None:
        self._services, self._environments = services, environments
        self._answers: dict[object, list[list[Evaluated]]] = {}
        self._schemas: dict[Module, Schemas | None] = {}

    def _using(self, module: Module) -> list[Environment]:
        return [each for each in self._environments if module in each.root.module.tree.values()]

    def values(
        self, module: Module, expressions: Sequence[str], *, before_any_apply: bool = False
    ) -> list[list[Evaluated]]:
        question = module, tuple(expressions), before_any_apply
        if question not in self._answers:
            ask = partial(self._ask, module, expressions, before_any_apply)
            found = self._services.workers.map(ask, with_states(self._using(module)), "Evaluating")
            self._answers[question] = [
                [value for answers in found for answer in answers for value in answer[number]]
                for number in range(len(expressions))
            ]
        return self._answers[question]

    def _ask(
        self, module: Module, expressions: Sequence[str], is_new: bool, environment: Environment
    ) -> list[list[list[Evaluated]]]:
        """For each call that leads to the module."""
        paths = [path for path, each in environment.root.module.tree.items() if each is module]
        with Sandbox(self._services, environment) as sandbox:
            try:
                with sandbox.reporting("the code cannot be planned as it is"):
                    mirror = sandbox.mirror({})
                    mirror.load(None if is_new else sandbox.live.data)
                    return [mirror.evaluate(path, expressions) for path in paths]
            except StatekitError:
                if not is_new:  # Much code cannot be planned without its state.
                    raise
        return []

    def attribute_type(self, module: Module, name: Name, attribute: str) -> Any:
        if module not in self._schemas:
            self._schemas[module] = None
            for environment in self._using(module)[:1]:
                with suppress(StatekitError), Sandbox(self._services, environment) as sandbox:
                    self._schemas[module] = Schemas(sandbox.mirror({}).schemas())
        schemas, kind = self._schemas[module], name[-2]
        address = ResourceAddress((), "data" if name[0] == "data" else "managed", kind, name[-1])
        schema = schemas and schemas.find(Source("", "", kind.partition("_")[0]), address)
        found = schema.block.attributes.get(attribute) if schema else None
        return found.type if found else None
