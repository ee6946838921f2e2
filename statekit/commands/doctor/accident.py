"""A state that the wrong program wrote: a newer Terraform, or OpenTofu in place of Terraform."""

from collections.abc import Sequence

from msgspec import Struct

from statekit.commands.doctor.content import finding
from statekit.commands.doctor.schema_check import CURE
from statekit.config.versions import compare_with
from statekit.errors import Diagnostic
from statekit.state.model import State
from statekit.terraform.binary import Program


def _writer(state: State) -> str:
    return f"{'OpenTofu' if state.is_for_tofu else 'Terraform'} {state.terraform_version}"


class Accident(Struct, frozen=True):
    state: State
    program: Program  # The right one.

    def is_wrong(self, state: State) -> bool:
        return not self.program.is_tofu and (state.is_for_tofu or self._is_newer(state))

    def _is_newer(self, state: State) -> bool:
        return state.format == 4 and state.writer[:2] > self.program.release[:2]

    @property
    def _minor(self) -> str:
        return ".".join(map(str, self.program.release[:2]))

    @property
    def downgrade_to(self) -> str:
        return self._minor if self._is_newer(self.state) else "terraform"

    def finding(self, earlier: Sequence[State]) -> Diagnostic:
        """`earlier` has the newest content first."""
        first, last_good = self.state, None
        for state in (each for each in earlier if each.serial < self.state.serial):
            if not self.is_wrong(state):
                last_good = state
                break
            first = state
        past = f"Serial {first.serial} is the oldest such write that is kept."
        if last_good:
            past = (
                f"The first such write that is kept is serial {first.serial}. Before it, "
                f"{_writer(last_good)} wrote serial {last_good.serial}."
            )
        constraint = f"~> {self._minor}.0"
        guard = f'To prevent a repeat, set `required_version = "{constraint}"`.'
        if not compare_with(self.state.writer, constraint):
            guard = "No `required_version` tells these two apart, so pin the program in CI."
        message = f"{_writer(self.state)} wrote the state, and this folder runs {self.program}"
        hint = f"{past} A downgrade keeps the work done since. {CURE}\n{guard}"
        return finding("wrong-program", "error", message, hint)
