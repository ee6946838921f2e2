"""`sync_outputs`: a request that a real plan fulfils, once every step and import has run."""

from msgspec import Struct

from statekit.playbook.edit.spec import Scope, Spec


class SyncOutputs(Struct, frozen=True):
    @classmethod
    def of(cls, spec: Spec) -> "SyncOutputs":
        return cls()

    def run(self, scope: Scope) -> None:
        scope.draft.syncs_outputs = True
