"""The strings of a step, rendered as text, as an address or as a condition."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from statekit.address.model import escape
from statekit.address.pattern import Pattern, parse_pattern
from statekit.errors import Diagnostic, StatekitError
from statekit.playbook.edit.masking import SecretUsedError, secrets_of
from statekit.playbook.edit.subject import Subject

if TYPE_CHECKING:
    from statekit.playbook.edit.sandbox import Compiled

_ONE_EXPRESSION = re.compile(r"\s*\{\{((?:(?!\}\}).)*)\}\}\s*", re.DOTALL)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_FENCED = re.compile("\0([dv])([0-9a-f]*)\0")
_parse_cached = lru_cache(maxsize=256)(parse_pattern)


@lru_cache(maxsize=1024)
def _compiled(source: str, fenced: bool, blank_data: bool) -> "Compiled":
    from statekit.playbook.edit.sandbox import compile_text

    return compile_text(source, fenced, blank_data)


class Template(Struct, frozen=True):
    source: str
    variables: Mapping[str, Any]
    is_literal: bool = False  # From the command line: never Jinja, and keys may lack quotes.

    @property
    def is_plain(self) -> bool:
        return self.is_literal or ("{{" not in self.source and "{%" not in self.source)

    @property
    def reads_state(self) -> bool:
        return not self.is_plain and bool(self._compile(fenced=False).names - {"vars"})

    def check(self) -> None:
        if not self.is_plain:
            self._compile(fenced=False)

    def _compile(self, *, fenced: bool, blank_data: bool = False) -> "Compiled":
        return _compiled(self.source, fenced, blank_data)

    def _run(self, compiled: "Compiled", subject: Subject | None, with_secrets: bool) -> Any:
        try:
            return self._render(compiled, subject, with_secrets)
        except StatekitError as error:
            if subject is None:
                raise
            cause = (
                self._without_secrets(compiled, subject) if with_secrets else error.diagnostics[0]
            )
            is_vetted = isinstance(error, SecretUsedError)  # It names a path, and no value.
            scrub = str if is_vetted else secrets_of(subject.state).scrub
            message, hint = scrub(cause.message), cause.hint and scrub(cause.hint)
            raise type(error)(f"{subject.address}: {message}", hint) from None

    def _render(self, compiled: "Compiled", subject: Subject | None, with_secrets: bool) -> Any:
        context = (
            subject.context(compiled.names, compiled.attributes, with_secrets=with_secrets)
            if subject
            else {}
        )
        return compiled({**context, "vars": self.variables}, sees_secrets=with_secrets)

    def _without_secrets(self, compiled: "Compiled", subject: Subject) -> Diagnostic:
        """An error may quote what the template saw, so only one that needs no secret is shown."""
        try:
            self._render(compiled, subject, with_secrets=False)
        except SecretUsedError:
            pass
        except StatekitError as error:
            return error.diagnostics[0]
        return Diagnostic(
            f"{self.source} fails after reading a secret, so the cause is not shown",
            "Check its names against `statekit show --show-secrets`.",
        )

    def text(self, subject: Subject | None = None, *, with_secrets: bool = False) -> str:
        if self.is_plain:
            return self.source
        return str(self._run(self._compile(fenced=False), subject, with_secrets))

    def value(self) -> Any:
        """Like `text`, but a lone `{{ vars.x }}` may give a list or a map."""
        whole = _ONE_EXPRESSION.fullmatch(self.source)
        return self._evaluate(whole[1], None) if whole else self.text()

    def holds_for(self, subject: Subject) -> bool:
        whole = _ONE_EXPRESSION.fullmatch(self.source)
        return bool(self._evaluate(whole[1] if whole else self.source, subject))

    def check_condition(self) -> None:
        from statekit.playbook.edit.sandbox import compile_expression

        whole = _ONE_EXPRESSION.fullmatch(self.source)
        compile_expression(whole[1] if whole else self.source)

    def _evaluate(self, expression: str, subject: Subject | None) -> Any:
        from statekit.playbook.edit.sandbox import compile_expression

        return self._run(compile_expression(expression.strip()), subject, with_secrets=True)

    def pattern(self, subject: Subject | None = None) -> Pattern:
        if self.is_plain:
            return _parse_cached(self.source.strip(), bare_keys=self.is_literal)
        return parse_pattern(_assemble(self._run(self._compile(fenced=True), subject, False)))

    def shape(self) -> Pattern | None:
        """A pattern for all that this address could become, if one can be told."""
        if not self.reads_state:
            return self.pattern()
        try:
            fenced = self._run(self._compile(fenced=True, blank_data=True), None, False)
            loose = _QUOTED.sub(lambda found: "*" if "\0d" in found[0] else found[0], fenced)
            text = _assemble(loose.replace("\0d", "\0v"))
            return parse_pattern(re.sub(r"(?<!^)\*\*+", "*", text))
        except StatekitError:
            return None


def _assemble(fenced: str) -> str:
    """Escape what landed between quotes; outside them, let state data be one name and no more."""
    pieces = _QUOTED.split(fenced.strip())
    return "".join(
        f'"{_FENCED.sub(_escaped, piece)}"' if number % 2 else _FENCED.sub(_unquoted, piece)
        for number, piece in enumerate(pieces)
    )


def _escaped(found: re.Match[str]) -> str:
    # As \u escapes, these cannot join their neighbours to form `$${`.
    text = bytes.fromhex(found[2]).decode()
    return "".join(f"\\u{ord(c):04x}" if c in "$%{" else escape(c) for c in text)


def _unquoted(found: re.Match[str]) -> str:
    text = bytes.fromhex(found[2]).decode()
    if found[1] == "d" and not re.fullmatch(r"[\w-]+", text):
        raise StatekitError(
            f"{text!r} cannot stand in an address as a name",
            'Put it inside a quoted key, ["{{ ... }}"], or clean it with regex_replace.',
        )
    return text
