"""`sync_outputs`: a request that a real plan fulfils, once every step and import has run."""

from dataclasses import dataclass

from statekit.edit.spec import Scope, Spec


@dataclass(frozen=True, slots=True)
class SyncOutputs:
    @classmethod
    def of(cls, spec: Spec) -> "SyncOutputs":
        return cls()

    def run(self, scope: Scope) -> None:
        scope.draft.syncs_outputs = True
