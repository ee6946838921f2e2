"""How much proof the user asks for."""

import os
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from msgspec import Struct, field

from statekit.errors import StatekitError, did_you_mean
from statekit.playbook.model import Allowance
from statekit.verify.scratch_workspace import TerraformOptions


class Level(StrEnum):
    ALL = "all"  # A wholly clean plan.
    TOUCHED = "touched"  # No harm, and no change at all where the run made one.
    DEFAULT = "default"  # No harm, by the best proof that can be had.
    CODE = "code"  # No plan. Each new address is declared.
    NONE = "none"  # No proof, and the user takes every risk that one would rule out.
    REPAIR = "repair"  # No proof, since the plan may be what is broken. Risks are still refused.

    @classmethod
    def named(cls, name: str, setting: str) -> "Level":
        names = [level.value for level in cls if level is not cls.REPAIR]
        if name not in names:
            advice = did_you_mean(name, names) or ""
            raise StatekitError(
                f"{setting} is {name!r}", f"Give {', '.join(names)}. {advice}".strip()
            )
        return cls(name)

    @classmethod
    def unless_asked(cls, *, is_repair: bool = False) -> "Level":
        """The level when no flag gives one."""
        name = os.environ.get("STATEKIT_VERIFY", "").strip().lower() or "default"
        level = cls.named(name, "STATEKIT_VERIFY")
        return cls.REPAIR if is_repair and level is not cls.NONE else level

    @property
    def requires_a_plan(self) -> bool:
        return self in (Level.ALL, Level.TOUCHED)

    @property
    def wants_a_plan(self) -> bool:
        return self.requires_a_plan or self is Level.DEFAULT


class VerifyOptions(Struct, frozen=True):
    terraform_options: TerraformOptions = field(default_factory=TerraformOptions)
    level: Level = Level.DEFAULT
    plan_file: Path | None = None
    readers: Sequence[str] = ()
    allowances: Sequence[Allowance] = ()
