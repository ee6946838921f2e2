"""`sync_outputs`: a request that a real plan fulfils, once every step and import has run."""

from msgspec import Struct

from statekit.playbook.edit.spec import Scope, Spec


class SyncOutputs(Struct, frozen=True):
    may_change: frozenset[str] | None  # The outputs whose values may change. None is all.

    @classmethod
    def of(cls, spec: Spec) -> "SyncOutputs":
        return cls(frozenset(spec.texts("except")) if spec.flag("keep_values") else None)

    def run(self, scope: Scope) -> None:
        scope.draft.syncs_outputs = True
        if self.may_change is not None:
            scope.draft.outputs_that_may_change = self.may_change
