"""`retype`: the same objects under a type that their provider renamed."""

from msgspec import Struct
from msgspec.structs import replace

from statekit.address.pattern import Pattern
from statekit.address.provider import Provider, Source, parse_source
from statekit.errors import StatekitError, some
from statekit.playbook.edit.draft import Draft, EditKind
from statekit.playbook.edit.moves import InstanceMoves, check_kinds, resource_moves
from statekit.playbook.edit.providers import registry_of, set_providers
from statekit.playbook.edit.schema_versions import check_schema_versions
from statekit.playbook.edit.selection import Filter, refuse_pending_import
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.edit.templates import Template
from statekit.state.entries import without_identity


class Retype(Struct, frozen=True):
    source: Pattern
    target: Template
    schema_version: int | None
    provider: Source | None
    filter: Filter

    @classmethod
    def of(cls, spec: Spec) -> "Retype":
        source, target = spec.pattern("from"), spec.target(spec.fields["to"])
        if not source.resource:
            raise StatekitError(f"`from` is the module {source}", "Name resources.")
        if shape := target.shape():
            check_kinds(source, shape)
        provider = parse_source(text) if (text := spec.text("provider")) else None
        return cls(source, target, spec.number("schema_version"), provider, Filter.of(spec))

    def run(self, scope: Scope) -> None:
        draft, state = scope.draft, scope.draft.state
        if state.format == 3:
            raise StatekitError("`retype` needs format 4", "Put an `upgrade` step first.")
        matches = self.filter.select(state, self.source)
        moves = resource_moves(state, self.source, self.target, matches)
        moves = {old: new for old, new in moves.items() if old != new}
        if not matches:
            self.filter.source_is_missing(scope, self.source, self.target.shape(), draft)
            return
        if not moves:
            scope.already_applied(f"all that {self.source} matches has its new type")
            return
        if same := [old for old, new in moves.items() if old.resource.type == new.resource.type]:
            raise StatekitError(f"the type of {some(same)} would not change", "Use a `move` step.")
        self._retype(draft, moves)
        check_schema_versions(scope, list(moves.values()))

    def _retype(self, draft: Draft, moves: InstanceMoves) -> None:
        state = draft.state
        for old in moves:
            refuse_pending_import(draft, old)
        if self.provider:
            registry = registry_of(state)
            set_providers(
                state, {old: self._provider(state.provider(old), registry) for old in moves}
            )
        draft.move(moves, changes_types=True)
        for new in moves.values():
            draft.update(new, state[new], EditKind.RETYPED)
            if (instance := without_identity(state[new])) != state[new]:
                draft.update(new, instance)
            if self.schema_version is not None:
                entries = instance.entries_with("schema_version", self.schema_version)
                draft.update(new, replace(instance, entries=entries))

    def _provider(self, old: Provider, registry: str) -> Provider:
        new = self.provider
        assert new is not None
        if old.is_short:
            return old._replace(source=Source(None, None, new.type))
        if new.namespace is None:
            raise StatekitError(
                f"{new} names no namespace, and statekit does not assume one",
                f"Write NAMESPACE/{new}, as in the configuration's required_providers.",
            )
        return old._replace(source=new._replace(host=new.host or registry))
