"""`--verify-out`: the text of each state's plan, for reviewers."""

import os
import re
import threading
from pathlib import Path

from statekit.files import OutputFile

_OURS = re.compile(rb"(# .*)?\n# Folder: ")
_A_PLAN = re.compile(
    rb"^(No changes\.|Plan: [0-9]+ to |Changes to Outputs:|This plan does nothing\."
    rb"|(Terraform|OpenTofu) (will perform|used the selected|planned the following))",
    re.MULTILINE,
)


class PlanFile:
    """It is saved before any state is written."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._file = OutputFile(path, "the text of a plan", self._is_a_plan) if path else None
        self._plans: dict[str, str] = {}
        self._guard = threading.Lock()

    def add(self, location: str, folder: Path | None, text: str) -> None:
        assert self._file is not None
        with self._guard:
            self._plans[location] = f"# Folder: {os.path.relpath(folder or '.')}\n{text}"
            parts = [f"# {name}\n{plan}" for name, plan in sorted(self._plans.items())]
            self._file.write("\n".join(parts).encode(errors="replace"))

    def _is_a_plan(self, data: bytes) -> bool:
        """Notes may quote a plan, so Terraform's own words count only in a .txt file."""
        assert self.path is not None
        return bool(_OURS.match(data) or (self.path.suffix == ".txt" and _A_PLAN.search(data)))
