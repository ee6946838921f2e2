"""One command's dealings with its user: results on standard output, all else on standard error."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from getpass import getpass
from typing import TYPE_CHECKING

from statekit.cli.options import Common, Format, Locking
from statekit.cli.report import Report, write
from statekit.cli.streams import is_closed_pipe, output_failure
from statekit.errors import DeclinedError, Diagnostic, StatekitError, warning
from statekit.results import Result
from statekit.views.diagnostics import diagnostic_lines
from statekit.views.style import Pen, printable
from statekit.views.totals import closing, what_is_asked
from statekit.views.verdict import verdict_lines

if TYPE_CHECKING:
    from statekit.cli.client import TerminalClient

_ONLY_FOR = {
    Format.csv: ["inventory"],
    Format.hcl: ["plan", "suggest"],
    Format.patch: ["refactor"],
    Format.mermaid: ["graph"],
    Format.dot: ["graph"],
}
_QUESTION = "Go ahead? Only `yes` is accepted: "


def _can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


class Console:
    def __init__(self, command: str, options: Common, group: str = "") -> None:
        self.command, self.options, self.group = command, options, group
        self.format = Format.json if options.json else options.format
        self.text = Report(is_verbose=options.verbose)
        self.was_only_asking = False  # When it was interrupted.
        self.has_lasting_effect = False  # Then its output is only a report, and may be lost.
        self._run: str | None = None
        self._is_plan = False

    def check_format(self) -> None:
        owners = _ONLY_FOR.get(self.format)
        if owners and self.command not in owners and self.group not in owners:
            names = " and ".join(f"`{name}`" for name in owners)
            problem = f"only {names} {'have' if owners[1:] else 'has'} --format {self.format}"
            raise StatekitError(problem, "Use text, json or markdown.")

    def client(self, jobs: int = 8, *, yes: bool = False) -> "TerminalClient":
        from statekit.cli.client import TerminalClient

        return TerminalClient(self, jobs, yes=yes)

    def writer(
        self, jobs: int = 8, *, yes: bool = False, dry_run: bool = False
    ) -> "TerminalClient":
        """For a command that locks a state or files a record."""
        self.has_lasting_effect, self._is_plan = not dry_run, dry_run
        return self.client(jobs, yes=yes)

    def confirm(self, result: Result, *, is_approved: bool) -> bool:
        stream = sys.stdout if self.format == Format.text else sys.stderr
        if not is_approved or (self.format == Format.text and result.changed):
            self.text.show_states(result, stream)
            self.text.has_previewed = True
        if result.changed and not is_approved:
            totals = [] if _can_ask() else [closing(result, "Plan", is_done=False) or ""]
            self.text.close([*totals, *verdict_lines(result)], stream)
        return is_approved or self.ask(*what_is_asked(result))

    def ask(self, subject: str, totals: str) -> bool:
        if not _can_ask():
            raise DeclinedError(
                "there is no terminal to ask on, so nothing was changed", "Pass --yes to go ahead."
            )
        if failure := output_failure():
            raise DeclinedError(
                f"the plan could not be shown, so nothing was changed: {failure.strerror}",
                "Run it again with its output on the terminal.",
            )
        pen, room = self.text.pen(sys.stderr), len(f" {_QUESTION}yes")
        lines = pen.wrap(f"{subject} {totals}")
        lines = [*pen.wrap(subject), *pen.wrap(totals)] if len(lines) > 1 else lines
        fits = pen.width is None or len(lines[-1]) + room <= pen.width
        print("", *lines, sep="\n", end=" " if fits else "\n", file=sys.stderr)
        print(_QUESTION, end="", file=sys.stderr, flush=True)
        try:
            return sys.stdin.readline().strip().lower() == "yes"
        except KeyboardInterrupt:
            print(file=sys.stderr)
            self.was_only_asking = True
            raise

    def ask_for_a_secret(self) -> str:
        if not _can_ask():
            raise DeclinedError("there is no terminal to ask on", "Pass --secret-file FILE.")
        try:
            return getpass("The secret (it is not shown): ", sys.stderr)
        except EOFError:
            raise DeclinedError("cancelled, and nothing was changed") from None

    def offer_editor(self, errors: Sequence[Diagnostic]) -> bool:
        """Whether the user wants to correct what was refused."""
        if not _can_ask():
            return False
        write(diagnostic_lines(errors, self.text.pen(sys.stderr)), sys.stderr)
        print("\nOpen the editor again? [Y/n] ", end="", file=sys.stderr, flush=True)
        self.text.has_previewed = False
        answer = sys.stdin.readline()  # Empty only at the end of the input.
        return bool(answer) and answer.strip().lower() in ("", "y", "yes")

    def warn(self, found: Iterable[Diagnostic], place: str | None = None) -> None:
        self.text.warn(found, place)

    def warn_of(self, result: Result, *severities: str) -> None:
        self.text.warn_of_shared_errors(result)
        for state in result.states:
            self.warn((f for f in state.findings if f.severity in severities), state.location)
        self.warn(found for found in result.diagnostics if found.severity in severities)

    def report(self, result: Result, ending: Sequence[str | None] = ()) -> int:
        lines, self._run = [line for line in ending if line], result.run
        if self.format == Format.json:
            from statekit.views.envelope import to_json

            write([to_json(result)], sys.stdout)
        elif self.format == Format.markdown:
            from statekit.views.markdown import to_markdown

            title, pen = f"statekit {self.command}", Pen(is_verbose=self.options.verbose)
            write([to_markdown(result, title, lines, pen, is_plan=self._is_plan)], sys.stdout)
        else:
            self.text.show(result, lines, is_plan=self._is_plan)
        self.warn_of(result, "error")
        return result.exit_code

    def report_write(self, result: Result, locking: Locking, *, detailed: bool = False) -> int:
        verb = "Plan" if self._is_plan else "Done"
        lines = [closing(result, verb, is_done=not self._is_plan), *verdict_lines(result)]
        if "undo" in result.details:
            lines += [f"To undo: {command}" for command in result.details["undo"]]
        elif result.run and result.changed:
            lines.append(f"To undo: {self.rollback_command(result.run, locking)}")
        code = self.report(result, lines)
        return code or (2 if detailed and result.changed else 0)

    def show_code(self, heading: str, code: str) -> None:
        """After a report. Its lines are never broken, so that it can be pasted."""
        if self.format == Format.text:
            self.text.close([heading], sys.stdout)
            write(["", *map(printable, code.splitlines())], sys.stdout)
        elif self.format == Format.markdown:
            write(["", *(f"    {printable(line)}" for line in code.splitlines())], sys.stdout)

    def rollback_command(self, run: str, locking: Locking) -> str:
        from statekit.backends.kinds import without_secret_options

        words = ["statekit", "rollback", run]
        words += (
            ["--store", without_secret_options(self.options.store)] if self.options.store else []
        )
        words += ["--allow-unlocked"] * locking.allow_unlocked
        words += ["--allow-plaintext"] * locking.allow_plaintext
        return shlex.join(words + ["--during-freeze"] * locking.during_freeze)

    def exit_code(self, code: int) -> int:
        """1 says that nothing was written, so lost output never gives it after a write."""
        failure = output_failure()
        if failure is None:
            return code
        problem = f"cannot write the output: {failure.strerror}"
        if self.has_lasting_effect:
            hint = f"The command itself ran{f', as run {self._run}' if self._run else ''}."
            self.warn([warning(problem, hint)])
            return code
        if not is_closed_pipe(failure):  # A reader such as `head` may stop when it likes.
            self.warn([Diagnostic(problem, "What was written is incomplete. Do not use it.")])
        return 1 if code in (0, 2) else code

    def fail(self, error: StatekitError) -> int:
        result = Result(diagnostics=list(error.diagnostics), exit_code=error.exit_code)
        return self.report(result)
