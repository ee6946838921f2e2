"""`import` and `reimport`: requests that a provider fulfils once every step has run."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import Struct, structs

from statekit.address.model import InstanceAddress
from statekit.address.paths import EVERY, Path, expanded, format_path, parse_path
from statekit.address.pattern import Captures, Match, Pattern
from statekit.diff.values import ABSENT
from statekit.errors import Problems, StatekitError, some
from statekit.playbook.edit.attributes import no_such_attribute, value_at
from statekit.playbook.edit.draft import ImportRequest, Origin
from statekit.playbook.edit.masking import SecretUsedError
from statekit.playbook.edit.selection import Filter
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template
from statekit.state.model import State
from statekit.state.objects import main_object


class Import(Struct, frozen=True):
    source: Pattern | None
    target: Template
    id: Template
    sensitive: bool
    filter: Filter
    forgets_source: bool
    for_each: Path | None

    @classmethod
    def of(cls, spec: Spec, *, forgets_source: bool = False) -> "Import":
        source = spec.pattern("from") if "from" in spec.fields else None
        if source and not source.resource:
            raise StatekitError(f"`from` is the module {source}", "Name resources.")
        target = spec.target(spec.fields["to"] if "to" in spec.fields else spec.fields["from"])
        identifier = spec.wrap(spec.fields["id"])
        identifier.check()
        listed = spec.text("for_each")
        if listed is not None and not source:
            raise StatekitError("`for_each` needs `from`", "Name the resource that has the list.")
        path = None if listed is None else parse_path(listed.removeprefix("attributes."))
        is_sensitive = spec.flag("sensitive")
        return cls(source, target, identifier, is_sensitive, Filter.of(spec), forgets_source, path)

    @classmethod
    def again(cls, spec: Spec) -> "Import":
        return cls.of(spec, forgets_source=True)

    def run(self, scope: Scope) -> None:
        draft = scope.draft
        if draft.state.format == 3:
            raise StatekitError(
                "imports need format 4", "Put an `upgrade` step first, and use Terraform 0.12+."
            )
        matches: list[Match | None] = [None]
        if self.source:
            matches = list(self.filter.select(draft.state, self.source))
            if not matches:
                self._no_source(scope, self.source)
                return
        problems = Problems()
        work: list[tuple[InstanceAddress | None, InstanceAddress, ImportRequest]] = []
        taken: list[InstanceAddress] = []
        for match, subject in self._subjects(draft.state, matches):
            with problems:
                target = self._target(match, subject)
                if not self._is_done(draft.state, match, target):
                    request = self._request(scope, match, subject, target)
                    work.append((match and match.address, target, request))
                elif not self.forgets_source and not self._holds(scope, match, subject, target):
                    taken.append(target)
        leaving = {old: None for old, _, _ in work if old and self.forgets_source}
        requested = dict(draft.requested)
        for _, target, request in work:
            if target in requested:
                problems.add(f"two imports would collide at {target}", "Give each its own address.")
            requested[target] = request
        problems.raise_any()
        if taken:
            problem = f"{some(taken)} exists already, and its ID is not the one to import"
            advice = "Check `to` and `id`. A `reimport` step replaces an object."
            self.filter.found_no_work(scope, problem, advice, lambda _: False)
        elif not work:
            scope.already_applied(f"{self.target.shape() or 'each target'} exists")
        draft.remove(list(leaving))
        draft.requested = requested

    def _no_source(self, scope: Scope, source: Pattern) -> None:
        target = self.target.shape() if self.forgets_source else None
        self.filter.source_is_missing(scope, source, target, scope.draft)

    def _subjects(
        self, state: State, matches: list[Match | None]
    ) -> Iterator[tuple[Match | None, Subject | None]]:
        for match in matches:
            subject = match and Subject.of(state, match)
            if match and subject and self.for_each:
                places = _elements(state, match.address, self.for_each)
                yield from ((match, structs.replace(subject, element=place)) for place in places)
            else:
                yield match, subject

    def _holds(
        self, scope: Scope, match: Match | None, subject: Subject | None, target: InstanceAddress
    ) -> bool:
        """Whether what is at the target was imported by this ID, as far as its own ID shows."""
        stored = main_object(scope.draft.state, scope.draft.state[target]).id
        return stored == self._request(scope, match, subject, target).id

    def _target(self, match: Match | None, subject: Subject | None) -> InstanceAddress:
        pattern = self.target.pattern(subject)
        target = pattern.fill(match.captures if match else Captures())[1]
        if target is None or target.resource.mode == "data":
            raise StatekitError(f"cannot import into {pattern}", "Name a managed resource.")
        keys_carry_over = self.source and self.source.key is None and target.key is None
        return target._replace(key=match.address.key) if match and keys_carry_over else target

    def _is_done(self, state: State, match: Match | None, target: InstanceAddress) -> bool:
        if not self.forgets_source:
            return state.get(target) is not None
        in_place = self.target.shape() == self.source  # Asked to read the object again.
        return match is not None and match.address == target and not in_place

    def _request(
        self, scope: Scope, match: Match | None, subject: Subject | None, target: InstanceAddress
    ) -> ImportRequest:
        state = scope.draft.state
        try:
            text, is_secret = self.id.text(subject), self.sensitive
        except SecretUsedError:
            text, is_secret = self.id.text(subject, with_secrets=True), True
        if not text or "\0" in text:
            raise StatekitError("the import ID is empty or holds a NUL", "Check `id`.")
        if match and self.forgets_source and len(state[match.address].entries) > 1:
            raise StatekitError(
                f"{match.address} has deposed objects, which a re-import would forget",
                "Let `terraform apply` destroy them first.",
            )
        if match is None:
            return ImportRequest(text, is_secret, scope.where)
        old = match.address
        is_same_type = self.forgets_source and old.resource[1:3] == target.resource[1:3]
        provider = None if state[old].provider else state.provider_text(old)
        replaced_instance = state[old] if is_same_type and provider else None
        is_replaced = self.forgets_source and old.resource.mode == "managed"
        replaces = scope.draft.origin_of(old) if is_replaced else None
        request = ImportRequest(text, is_secret, scope.where, provider, replaced_instance, replaces)
        if not is_replaced:
            return request
        follows = scope.draft.recent.get(old, Origin(scope.draft, old))
        return replace(request, follows=follows, dependencies=state[old].dependencies)


def _elements(state: State, address: InstanceAddress, path: Path) -> Iterator[Path]:
    attributes = main_object(state, state[address]).attributes
    for place in expanded(path, attributes):
        value = value_at(attributes, place)
        if value is ABSENT:
            raise no_such_attribute(state, address, path)
        if not isinstance(value, list | None):
            raise StatekitError(
                f"{format_path(path)} of {address} is not a list", "`for_each` takes a list."
            )
        yield from expanded((*place, EVERY), attributes)
