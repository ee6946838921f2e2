"""Choosing among `rollback`, `revert`, `restore` and `recover`."""

import re
import shlex

from statekit.cli.habits import looks_like_an_address
from statekit.errors import StatekitError
from statekit.results import RUN_ID

WAYS_BACK = {
    "rollback": "Undo a run, or go back to a whole copy",
    "revert": "Undo a run's moves, and keep later writes",
    "restore": "Bring back some objects, and keep all else",
    "recover": "Finish a run that was killed",
}
TABLE = "\b\nThe four ways back:\n" + "\n".join(f"  {n:10}{text}" for n, text in WAYS_BACK.items())
_COPY = re.compile("@[0-9]+|snapshot:[0-9a-f]+")


def refuse_the_wrong_way(command: str, argument: str | None) -> None:
    text = argument or ""
    if command != "restore" and looks_like_an_address(text):
        hint = f"To bring that back, run `statekit restore {shlex.quote(text)} --from @SERIAL`."
        raise StatekitError(
            f"`{command}` takes no address", f"{hint} `statekit log` has the serial."
        )
    if command != "rollback" and _COPY.fullmatch(text):
        hint = f"To go back to that whole copy, run `statekit rollback {text}`."
        raise StatekitError(f"`{command}` takes no copy of a state here", hint)
    if command == "restore":
        refuse_a_run(text)


def refuse_a_run(text: str) -> None:
    if re.fullmatch(RUN_ID, text):
        raise StatekitError(
            "`restore` takes no run",
            f"`statekit rollback {text}` undoes that run, and `statekit revert {text}` only its "
            "moves. To restore from before it, take the serial from `statekit log`.",
        )
