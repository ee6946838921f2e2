"""`import` and `reimport`: requests that a provider fulfils once every step has run."""

from dataclasses import dataclass

from statekit.address.model import InstanceAddress
from statekit.address.pattern import Captures, Match, Pattern
from statekit.address.provider import TERRAFORM_REGISTRY, Provider, Source
from statekit.diff.secrets import Secrets
from statekit.errors import Problems, StatekitError
from statekit.state.model import Resource, State
from statekit.state.text import to_raw
from statekit.state.v4 import read_object
from statekit.steps.draft import Draft, ImportRequest
from statekit.steps.selection import Filter
from statekit.steps.spec import Scope, Spec
from statekit.steps.subject import SecretUsedError, Subject
from statekit.steps.templates import Template


@dataclass(frozen=True, slots=True)
class Import:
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
        for match in matches:
            with problems:
                target = self._target(draft.state, match)
                if not self._is_done(draft.state, match, target):
                    work.append(
                        (match and match.address, target, self._request(scope, match, target))
                    )
        leaving = {old: None for old, _, _ in work if old and self.forgets_source}
        requested = dict(draft.requested)
        for _, target, request in work:
            if target in requested:
                problems.add(f"two imports would collide at {target}", "Give each its own address.")
            requested[target] = request
        problems.raise_any()
        if not work:
            scope.already_applied(f"{self.target.shape() or 'each target'} exists")
        draft.remove(list(leaving))
        draft.requested = requested

    def _no_source(self, scope: Scope, source: Pattern) -> None:
        shape = self.target.shape()
        if self.forgets_source and shape and scope.draft.state.select(shape):
            scope.already_applied(f"nothing matches {source}, and {shape} exists")
        else:
            self.filter.nothing_matched(scope, source)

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
        stand_in = state[old] if is_same_type and provider else None
        is_replaced = self.forgets_source and old.resource.mode == "managed"
        replaces = scope.draft.origin_of(old) if is_replaced else None
        return ImportRequest(text, is_secret, scope.where, provider, stand_in, replaces)


def place_requests(draft: Draft) -> None:
    """Hold each address with a stub, which a later playbook can move, until the import runs."""
    if not draft.requested:
        return
    problems = Problems()
    secrets, known = Secrets.of(draft.start), draft.start.providers()
    for address, request in draft.requested.items():
        if draft.state.get(address):
            problems.add(
                f"cannot import into {address}, which already exists",
                "Choose another address, or remove the existing instance.",
                request.where,
            )
            continue
        stub = read_object(to_raw({"schema_version": 0, "attributes": {"id": request.id}}))
        provider = request.provider or str(_likely_provider(draft.state, known, address))
        draft.attach(address, request.stand_in or stub, Resource({}, provider))
        is_secret = request.is_secret or secrets.found_in(request.id)
        draft.origins[address] = ImportRequest(
            request.id, is_secret, request.where, replaces=request.replaces
        )
    draft.requested = {}
    problems.raise_any()


def _likely_provider(state: State, known: set[Provider], address: InstanceAddress) -> Provider:
    """For the stub alone: what is written is the provider that the binary names."""
    name = address.resource.type.partition("_")[0]
    sources = sorted({p.source for p in known if p.source.type == name}, key=str)
    if sources:
        return Provider(sources[0])
    is_old = state.writer < (0, 13)
    return Provider(
        Source(None, None, name) if is_old else Source(TERRAFORM_REGISTRY, "hashicorp", name)
    )
