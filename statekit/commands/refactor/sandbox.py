"""One environment's scratch copy, with the old code or with the new."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from statekit.commands.refactor.roots import Environment
from statekit.errors import StatekitError, located
from statekit.playbook.edit.draft import Draft
from statekit.services import Services
from statekit.state import codec
from statekit.store.stored_state import StoredState
from statekit.terraform.binary import BinaryError
from statekit.terraform.mirror import TREE, Mirror
from statekit.terraform.overlay import Overlay
from statekit.verify.candidates import Candidates
from statekit.verify.scrubbing import scrubbing

Files = Mapping[Path, bytes | None]

_NO_STATE = b'{"version": 4, "serial": 0, "lineage": "none", "outputs": {}, "resources": []}'
_SCRATCH = re.compile(rf"/\S*/statekit-\w+/{TREE}(?=/)")


class Sandbox:
    def __init__(self, services: Services, environment: Environment) -> None:
        self.services, self.environment, backend = services, environment, environment.backend
        with located(backend.location):
            self.live = StoredState.read(backend)
            state = self.live.state if self.live.data else codec.load(_NO_STATE)
        self.draft = Draft(backend.location, state)
        self.scratch = self.draft.configuration_source = environment.scratch(services)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.scratch.__exit__()

    def mirror(
        self, files: Files, folder: Path | None = None, arguments: Sequence[str] | None = None
    ) -> Mirror:
        """Of the root, or of another folder, with those files. It ends the last one."""
        root = self.environment.root
        callers = dict.fromkeys(root.module.tree.values())
        modules = [path for each in callers for path in map(each.path_of, each.calls) if path]
        overlay = Overlay(root.folder, files, [root.source, *modules])
        given = self.environment.options.arguments if arguments is None else arguments
        return self.scratch.overlaid(overlay, folder or root.folder, given)

    @contextmanager
    def reporting(self, problem: str, code: str = "not-verified") -> Iterator[None]:
        """Says that, with what the binary said. Its paths become the user's own."""
        backend = self.environment.backend
        with located(backend.location):
            try:
                with scrubbing(self.draft, Candidates(self.services, [backend]), backend):
                    yield
            except BinaryError as error:
                found = error.diagnostics[0]
                cause = _SCRATCH.sub("", f"{found.message}:{os.linesep}{found.hint}")
                found = replace(found, message=problem, hint=cause, code=code)
                raise StatekitError.of([found]) from None
