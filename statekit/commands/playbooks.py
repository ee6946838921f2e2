"""`playbooks`: the ready playbooks, or the text of one."""

from statekit.errors import StatekitError, did_you_mean
from statekit.playbook.loader import read_ready, ready_playbooks, to_playbook
from statekit.results import Result


def playbooks(name: str | None) -> Result:
    ready = ready_playbooks()
    if name is None:
        return Result(details={"playbooks": [_row(each) for each in ready]})
    if name not in ready:
        hint = did_you_mean(name, ready) or "`statekit playbooks` lists them."
        raise StatekitError(f"there is no ready playbook {name}", hint)
    return Result(details={"playbook": ready[name]})


def _row(name: str) -> dict[str, object]:
    document = read_ready(name)
    variables = sorted(to_playbook(document).variables_used() or ())
    return {"name": name, "vars": variables, "description": document.data["name"]}
