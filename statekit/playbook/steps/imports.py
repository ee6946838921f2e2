"""`import` and `reimport`: requests that a provider fulfils once every step has run."""

from dataclasses import replace

from msgspec import Struct

from statekit.address.model import InstanceAddress
from statekit.address.pattern import Captures, Match, Pattern
from statekit.errors import Problems, StatekitError, some
from statekit.playbook.edit.draft import ImportRequest, Origin
from statekit.playbook.edit.selection import Filter
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.edit.subject import SecretUsedError, Subject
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

    @classmethod
    def of(cls, spec: Spec, *, forgets_source: bool = False) -> "Import":
        source = spec.pattern("from") if "from" in spec.fields else None
        if source and not source.resource:
            raise StatekitError(f"`from` is the module {source}", "Name resources.")
        target = spec.target(spec.fields["to"] if "to" in spec.fields else spec.fields["from"])
        identifier = spec.wrap(spec.fields["id"])
        identifier.check()
        return cls(
            source, target, identifier, spec.flag("sensitive"), Filter.of(spec), forgets_source
        )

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
        for match in matches:
            with problems:
                target = self._target(draft.state, match)
                if not self._is_done(draft.state, match, target):
                    work.append(
                        (match and match.address, target, self._request(scope, match, target))
                    )
                elif not self._holds_the_object(scope, match, target):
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

    def _holds_the_object(self, scope: Scope, match: Match | None, target: InstanceAddress) -> bool:
        """Whether what is at the target was imported by this ID, as far as its own ID shows."""
        stored = main_object(scope.draft.state, scope.draft.state[target]).id
        return self.forgets_source or stored == self._request(scope, match, target).id

    def _target(self, state: State, match: Match | None) -> InstanceAddress:
        pattern = self.target.pattern(match and Subject.of(state, match))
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

    def _request(self, scope: Scope, match: Match | None, target: InstanceAddress) -> ImportRequest:
        state = scope.draft.state
        subject = match and Subject.of(state, match)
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
