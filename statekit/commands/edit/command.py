"""No lock is held while the editor is open, and the user's work outlives every refusal."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from statekit.address.pattern import parse_pattern
from statekit.commands.edit.editor import EditedFile, editor_command
from statekit.commands.edit.excerpt import OneInstance, WholeState
from statekit.commands.push import advising, the_one_target, write_by_hand
from statekit.errors import DeclinedError, Diagnostic, LockedError, StatekitError, located, warning
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.state import codec
from statekit.state.hand_edits import refuse_mistakes
from statekit.state.text import normalised
from statekit.store.stored_state import CurrentState, StoredState
from statekit.write.context import Run
from statekit.write.locks import require_lock
from statekit.write.proposal import Objection

STATE_CHANGED = "state-changed"


class Dialogue(NamedTuple):
    tell: Callable[[Sequence[Diagnostic]], None]
    wants_another_try: Callable[[Sequence[Diagnostic]], bool]  # After these errors.


def edit(run: Run, selection: Selection, address: str | None, dialogue: Dialogue) -> Result:
    editor, target = editor_command(), the_one_target(run, selection)
    pattern = None if address is None else parse_pattern(address, bare_keys=True)
    with located(target.backend.location):
        require_lock(target.backend, allow_unlocked=run.options.allow_unlocked)
        opened = StoredState.read(target.backend)
        if opened.is_undecrypted:
            _ = opened.state  # Raises, and says how to give the passphrase.
        excerpt = OneInstance.of(opened, pattern) if pattern else WholeState(opened)
        text = excerpt.text()
    is_encrypted = bool(opened.encryption) or target.backend.is_decrypted_on_read
    if is_encrypted:
        problem = "the state may be encrypted, but the editor's file is plain text"
        dialogue.tell([warning(problem, "It is deleted at the end, whatever happens.")])
    file, result = EditedFile(editor, excerpt.file_name, text), None

    def attempt() -> Result:
        edited = file.open_in_editor()
        with located(str(file.path)), advising("Nothing was written. Correct it in the editor."):
            data = excerpt.state_with(normalised(edited))
            content = StoredState(target.backend, data, codec.load(data))
            refuse_mistakes(content.state)
        return write_by_hand(
            run, target, content, partial(_check_unchanged, opened), was_edited=True
        )

    try:
        result = _until_done(attempt, file, dialogue)
        return result
    finally:
        is_done = result is not None and not result.exit_code
        is_rehearsal = run.options.dry_run and result is not None and result.changed
        if is_encrypted or not file.holds_work or (is_done and not is_rehearsal):
            file.delete()
        else:
            file.keep()
            dialogue.tell([_where_it_is_kept(file, excerpt, target)])


def _until_done(attempt: Callable[[], Result], file: EditedFile, dialogue: Dialogue) -> Result:
    while True:
        try:
            result = attempt()
        except DeclinedError:
            raise
        except StatekitError as error:
            result = Result(diagnostics=list(error.diagnostics), exit_code=error.exit_code)
        found = [*result.diagnostics, *(f for state in result.states for f in state.findings)]
        errors = [each for each in found if each.severity == "error"]
        may_pass_later = result.exit_code in (1, LockedError.exit_code) and all(
            each.code != STATE_CHANGED for each in errors
        )
        if not (may_pass_later and file.holds_work and dialogue.wants_another_try(errors)):
            return result


def _check_unchanged(
    opened: StoredState, live: CurrentState, content: StoredState
) -> list[Objection]:
    if not live.is_unwritten_since(opened.summary):
        problem = "the state changed while the editor was open"
        raise StatekitError.of([Diagnostic(problem, "Run it again.", code=STATE_CHANGED)])
    return []


def _where_it_is_kept(
    file: EditedFile, excerpt: WholeState | OneInstance, target: Target
) -> Diagnostic:
    hint = "Copy your changes from it."
    if isinstance(excerpt, WholeState):
        command = shlex.join(["statekit", "diff", "--all", target.backend.location, str(file.path)])
        hint = f"`{command}` compares it with the state, and `statekit push` writes it."
    return warning(
        f"your edit is kept in {file.path}", f"{hint} Delete it afterwards: it may hold secrets."
    )
