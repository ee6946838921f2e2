"""`validate`: is a state, a playbook or a fleet file well formed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from statekit.config.files import configuration_files
from statekit.errors import StatekitError, note, plural
from statekit.locate.fleet import is_a_fleet_file, places_in
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each_selected
from statekit.playbook.loader import SUFFIXES, load_playbooks, ready_playbooks
from statekit.results import Result, StateResult
from statekit.services import Services
from statekit.store.stored_state import StoredState


def validate(services: Services, selection: Selection, variables: Mapping[str, Any]) -> Result:
    playbooks = [text for text in selection.locations if _is_playbook(text, selection.recursive)]
    states = replace(selection, locations=[t for t in selection.locations if t not in playbooks])
    result = Result()
    if states.locations or states.fleet or not playbooks:
        result = for_each_selected(services, states, _check_state, "Validating")
    result.states += [_check_playbooks(name, variables) for name in playbooks]
    statuses = {state.status for state in result.states}
    if "failed" in statuses and playbooks:
        result.exit_code = 4 if "ok" in statuses else 1
    return result


def _is_playbook(text: str, recursive: bool) -> bool:
    path = Path(text)
    if not os.path.isdir(text):
        is_bare_name = text.replace("-", "").replace(".", "").isalnum() and not os.path.exists(text)
        return text.endswith(SUFFIXES) or (is_bare_name and text in ready_playbooks())
    is_terraform = configuration_files(path) or any(path.glob("terra*.*"))
    is_new = all(p.name.startswith(("README", ".gitkeep", ".keep")) for p in path.iterdir())
    has_playbooks = any(p.suffix in SUFFIXES for p in path.iterdir())
    return (
        not recursive and not is_terraform and (has_playbooks or (is_new and any(path.iterdir())))
    )


def _check_state(target: Target) -> StateResult:
    state = StoredState.read(target.backend).state
    summary = f"a valid state: format {state.format}, {plural(state.count(), 'instance')}"
    return StateResult(target.backend.location, serial=state.serial, findings=[note(summary)])


def _check_playbooks(name: str, variables: Mapping[str, Any]) -> StateResult:
    result = StateResult(name)
    try:
        if os.path.isfile(name) and is_a_fleet_file(Path(name)):
            entries = plural(len(places_in(Path(name))), "entry")
            return StateResult(name, findings=[note(f"a valid fleet file: {entries}")])
        for playbook in load_playbooks(name).playbooks:
            unset = (
                (playbook.variables_used() or set()) - playbook.defaults.keys() - variables.keys()
            )
            if unset:
                text = f"{playbook.name}: its keys are valid; its addresses were not checked"
                hint = f"Give --var for {', '.join(sorted(unset))}."
                result.findings.append(note(text, hint))
            else:
                steps = plural(len(playbook.bind(variables).steps), "step")
                result.findings.append(note(f"a valid playbook: {playbook.name}, {steps}"))
    except StatekitError as error:
        result.status, result.findings = "failed", list(error.diagnostics)
    return result
