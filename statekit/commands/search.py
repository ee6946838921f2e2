"""`--id`, `--where` and `--provider`: which instances of a state `list` and `show` give."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from statekit.address.model import InstanceAddress
from statekit.address.pattern import Captures, Match
from statekit.address.provider import LEGACY_NAMESPACE, Source, parse_source
from statekit.errors import Diagnostic, StatekitError, note, plural
from statekit.playbook.edit.providers import KNOWN_PROVIDERS
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template
from statekit.results import Listing, Result
from statekit.state.model import State
from statekit.state.objects import flat_spelling, objects_of


def names(wanted: Source, stored: Source) -> bool:
    """A bare name is any provider of that name, and an old address is the one that it became."""
    if wanted.namespace is None:
        return wanted.type == stored.type
    is_old = stored.namespace in (None, LEGACY_NAMESPACE)
    successor = KNOWN_PROVIDERS.get(stored.type) if is_old else None
    return wanted.means(stored) or bool(
        successor and wanted.means(successor._replace(namespace=successor.namespace or "hashicorp"))
    )


class Search(Struct):
    """An instance is a hit if it meets all that was asked for."""

    ids: Sequence[str] = ()
    where: Template | None = None
    provider: Source | None = None
    _was_evaluated: bool = False
    _example: Diagnostic | None = None

    @classmethod
    def of(cls, ids: Sequence[str], where: str | None, provider: str | None) -> "Search":
        if "" in (*ids, where, provider):
            raise StatekitError(
                "--id, --where or --provider is empty", "Check for a variable that is not set."
            )
        condition = None if where is None else Template(where, {})
        if condition:
            condition.check_condition()
        return cls(ids, condition, None if provider is None else parse_source(provider))

    def __bool__(self) -> bool:
        return bool(self.ids or self.where or self.provider)

    def hits(self, state: State, matches: Iterable[Match] | None) -> list[InstanceAddress]:
        """Among the matches of a pattern, or else among all instances."""
        if matches is None:
            matches = (Match(address, Captures(), 0) for address, _ in state.instances())
        return list(dict.fromkeys(m.address for m in matches if self._is_hit(state, m)))

    def _is_hit(self, state: State, match: Match) -> bool:
        if self.provider and not names(self.provider, state.provider(match.address).source):
            return False
        objects = objects_of(state, state[match.address]) if self.ids else ()
        if self.ids and not any(flat_spelling(o.attributes.get("id")) in self.ids for o in objects):
            return False
        return self.where is None or self._holds(self.where, Subject.of(state, match))

    def _holds(self, condition: Template, subject: Subject) -> bool:
        """Most types lack any given attribute, so a condition that fails is no hit."""
        try:
            holds = condition.holds_for(subject)
        except StatekitError as error:
            self._example = self._example or error.diagnostics[0]
            return False
        self._was_evaluated = True
        return holds

    def concluded(self, result: Result, *, has_patterns: bool = False) -> Result:
        if self._example and not self._was_evaluated:
            problem = f"--where fails for every instance, such as {self._example.message}"
            raise StatekitError(problem, self._example.hint)
        read = [state for state in result.states if isinstance(state, Listing)]
        if (self or (has_patterns and len(read) > 1)) and not any(
            any(state.details.values()) for state in read
        ):
            result.diagnostics.append(note(f"nothing was found in {plural(len(read), 'state')}"))
        return result
