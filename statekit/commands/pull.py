"""`pull`: a state's exact bytes."""

from pathlib import Path

from statekit.errors import StatekitError, located
from statekit.files import OutputFile
from statekit.locate.targets import Selection
from statekit.transaction.context import Services
from statekit.transaction.stored_state import StoredState


def pull(services: Services, selection: Selection, output: Path | None) -> tuple[str, bytes]:
    targets = services.targets(selection, [])
    if len(targets) != 1:
        raise StatekitError("pull takes one state", "For many, use `statekit backup` or `copy`.")
    backend = targets[0].backend
    with located(backend.location):
        data = StoredState.read(backend).require()
        if output and str(output.resolve()) == backend.identity:
            raise StatekitError("the output file is the state itself", "Choose another path.")
    if output:
        OutputFile(output, "a copy of this content", data.__eq__, is_a_state=True).write(data)
    return backend.location, data
