"""`pull`: a state's exact bytes."""

from pathlib import Path

from statekit.errors import StatekitError, located, note
from statekit.files import OutputFile
from statekit.locate.targets import Selection
from statekit.results import Result, StateResult
from statekit.services import Services
from statekit.store.stored_state import StoredState


def pull(services: Services, selection: Selection, output: Path | None) -> Result:
    targets = services.targets(selection, [])
    if len(targets) != 1:
        raise StatekitError("pull takes one state", "For many, use `statekit backup` or `copy`.")
    backend = targets[0].backend
    with located(backend.location):
        data = StoredState.read(backend).require()
        if output and str(output.resolve()) == backend.identity:
            raise StatekitError("the output file is the state itself", "Choose another path.")
    if output is None:
        return Result([StateResult(backend.location)], details={"content": data})
    OutputFile(output, "a copy of this content", data.__eq__, is_a_state=True).write(data)
    return Result([StateResult(backend.location, findings=[note(f"saved as {output}")])])
