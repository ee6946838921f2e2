"""`restore`: instances or outputs from an earlier content. All else stays as it is today."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.address.pattern import Pattern
from statekit.address.provider import Source
from statekit.errors import Problems, StatekitError, some
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.providers import check_readable_in, set_providers
from statekit.playbook.edit.same_objects import SameObjects
from statekit.playbook.edit.selection import Filter, refuse_pending_import
from statekit.playbook.edit.spec import EarlierContent, Scope, Spec
from statekit.state.dependency_graph import cycles_of
from statekit.state.entries import without_dependencies
from statekit.state.identity import is_by_attributes, tracked
from statekit.state.model import Instance, State
from statekit.state.text import NULL, compact

MOST_NAMED = 30
_VIA_A_FILE = (
    "Save the source with `statekit pull -o FILE`, run `statekit {}` on that file, and restore "
    "from it."
)


class Restore(Struct, frozen=True):
    addresses: list[Pattern]
    source: str
    replaces: bool
    takes_other_lineage: bool
    filter: Filter

    @classmethod
    def of(cls, spec: Spec) -> "Restore":
        return cls(
            spec.patterns("address"),
            spec.text("from") or "",
            spec.flag("replace"),
            spec.flag("other_lineage"),
            Filter.of(spec, takes_outputs=True),
        )

    def run(self, scope: Scope) -> None:
        draft, source = scope.draft, scope.read_earlier(self.source)
        self._check_source(scope, source)
        instances, outputs = self._select(scope, source)
        differing = [a for a in instances if not _is_unchanged(draft, source, a)]
        source = _with_todays_providers(scope, source, differing)
        check_readable_in(draft, source.state, source.location, differing)
        arriving = self._arriving(scope, source, differing)
        _check_providers(draft, source, differing)
        draft.remove([address for address in arriving if draft.state.get(address)])
        for address in differing:
            resource = source.state.resources[address.resource]
            if address in arriving:
                draft.add(address, source.state, source.matcher)
            else:
                draft.update(address, source.state[address])
            draft.state.edit(address.resource).provider = resource.provider
        _drop_dependencies_in_cycles(scope, differing)
        then, now = source.state.stored_outputs(), draft.state.stored_outputs()
        changed = [name for name in outputs if compact(then[name]) != compact(now.get(name, NULL))]
        for name in changed:
            draft.output_origins.pop(name, None)
        draft.set_outputs({name: then[name] for name in changed})
        if (instances or outputs) and not (differing or changed):
            scope.already_applied(f"{some(self.addresses)} is as it is in {source.location}")

    def _flag(self, name: str) -> str:
        return f"`{name}: true`" if self.filter.in_playbook else f"--{name.replace('_', '-')}"

    def _check_source(self, scope: Scope, source: EarlierContent) -> None:
        now, then = scope.draft.state, source.state
        if now.format != then.format:
            raise StatekitError(
                f"the state is in format {now.format}, and the source {source.location} is "
                f"in format {then.format}",
                _VIA_A_FILE.format("upgrade")
                if then.format < now.format
                else "Run `statekit upgrade` on the state.",
            )
        if not (now.lineage and then.lineage) or now.lineage == then.lineage:
            return
        text = f"the state has the lineage {now.lineage}, and {source.location} has {then.lineage}"
        if not self.takes_other_lineage:
            hint = (
                f"They are different states. If that is meant, add {self._flag('other_lineage')}."
            )
            raise StatekitError(text, hint)
        hint = "If the source is still in use, both states will manage the same real objects."
        scope.draft.warn(text, hint, scope.where)

    def _select(
        self, scope: Scope, source: EarlierContent
    ) -> tuple[list[InstanceAddress], list[str]]:
        instances, outputs, problems = dict[InstanceAddress, None](), dict[str, None](), Problems()
        for pattern in self.addresses:
            with problems:
                matches = self.filter.select(source.state, pattern)
                named = self.filter.select_outputs(source.state, pattern)
                if not matches and not named:
                    self.filter.nothing_matched(scope, pattern, source)
                instances |= dict.fromkeys(match.address for match in matches)
                outputs |= dict.fromkeys(match.address.resource.name for match in named)
        problems.raise_any()
        return list(instances), list(outputs)

    def _arriving(
        self, scope: Scope, source: EarlierContent, addresses: list[InstanceAddress]
    ) -> dict[InstanceAddress, None]:
        """Those that do not simply update the objects that are there."""
        draft, objects, problems = scope.draft, SameObjects(scope.draft, source), Problems()
        for address in addresses:
            refuse_pending_import(draft, address)
        arriving = dict.fromkeys(a for a in addresses if not objects.are_same_at(a))
        for earlier, others in objects.held_elsewhere(list(arriving)):
            problems.add(
                f"the object that was {some(earlier)} is now {some(others)}",
                "It would be managed twice. To give it its old address, use `statekit mv`.",
            )
        problems.raise_any()
        source.claim(arriving)
        for earlier, others in objects.lookalikes(list(arriving)):
            draft.risk(
                "lookalike",
                f"{some(earlier)} may be the same real object as the newer {some(others)}",
                "If it is, the next apply may destroy it. --verify shows whether it would.",
                scope.where,
            )
        if forgotten := [address for address in arriving if objects.forgets_at(address)]:
            self._report_forgotten(scope, forgotten)
        return arriving

    def _report_forgotten(self, scope: Scope, addresses: list[InstanceAddress]) -> None:
        names, state = some(addresses, MOST_NAMED), scope.draft.state
        hint = "The real object would go on existing, and Terraform would not know of it."
        if any(is_by_attributes(each.identity) for each in tracked(state, addresses)):
            hint += " An object with no ID counts as another one once its attributes change."
        if not self.replaces:
            raise StatekitError(
                f"today another object is at {names}, and the restore would forget it",
                f"{hint} If that is meant, add {self._flag('replace')}.",
            )
        scope.draft.warn(f"this forgets the object that is at {names} today", hint, scope.where)


def _content(instance: Instance) -> list[bytes]:
    return [compact(entry) for entry in instance.entries]


def _is_unchanged(draft: Draft, source: EarlierContent, address: InstanceAddress) -> bool:
    now = draft.state.get(address)
    return (
        now is not None
        and _content(now) == _content(source.state[address])
        and draft.state.provider(address) == source.state.provider(address)
    )


def _with_todays_providers(
    scope: Scope, source: EarlierContent, restored: list[InstanceAddress]
) -> EarlierContent:
    """A provider that was replaced since stays replaced, unless it is all that differs."""
    now, then = scope.draft.state, source.state.copy()
    successors = _successors(then, now) if restored else {}
    kept = {}
    for resource in {address.resource for address in restored}:
        members = [InstanceAddress(resource, key) for key in then.resources[resource].instances]
        old = then.provider(members[0])
        is_all_that_differs = all(
            now.get(a) and _content(now[a]) == _content(then[a]) for a in members
        )
        if (new := successors.get(old.source)) and (old.is_legacy or not is_all_that_differs):
            set_providers(then, {a: then.provider(a)._replace(source=new) for a in members})
            kept[old.source] = new
    for was, new in kept.items():
        scope.draft.note(f"what used the provider {was} gets today's, {new}", scope.where)
    return replace(source, state=then)


def _successors(then: State, now: State) -> dict[Source, Source]:
    """For each provider that is no longer in use, the one that its resources have today."""
    in_use = {provider.source for provider in now.providers()}
    gone = {p.source: p.is_legacy for p in then.providers() if p.source not in in_use}
    today = {address.resource: address for address, _ in now.instances()} if gone else {}
    found: defaultdict[Source, set[Source]] = defaultdict(set)
    for address, _ in then.instances() if gone else ():
        if address.resource in today and (old := then.provider(address).source) in gone:
            found[old].add(now.provider(today[address.resource]).source)
    for old in (each for each, is_legacy in gone.items() if is_legacy and each not in found):
        found[old] = {each for each in in_use if each.type == old.type}
    return {old: new.pop() for old, new in found.items() if len(new) == 1}


def _drop_dependencies_in_cycles(scope: Scope, restored: list[InstanceAddress]) -> None:
    """What an object depended on then may depend on it today, and today's order holds."""
    draft, state = scope.draft, scope.draft.state
    names = {address.resource.in_configuration for address in restored}
    while cycle := next((c for c in cycles_of(state) if names & {*c} and {*c} - names), None):
        others = {*cycle} - names
        closing = [
            a
            for a in restored
            if a.resource.in_configuration in cycle and others & {*state[a].dependencies}
        ]
        if not closing:
            return
        for address in closing:
            draft.update(address, without_dependencies(state, state[address], others))
        text = (
            f"{some(closing)} no longer depends on {some(sorted(others))}, which would make a cycle"
        )
        draft.note(text, scope.where)


def _check_providers(draft: Draft, source: EarlierContent, restored: list[InstanceAddress]) -> None:
    """The instances of a resource share a provider, so all of them change it or none."""
    by_resource: defaultdict[ResourceAddress, list[InstanceAddress]] = defaultdict(list)
    for address in restored:
        by_resource[address.resource].append(address)
    problems = Problems()
    for resource, members in by_resource.items():
        keys = (
            draft.state.resources[resource].instances if resource in draft.state.resources else {}
        )
        for key in list(keys.keys() - {address.key for address in members})[:1]:
            then = source.state.provider(members[0])
            now = draft.state.provider(InstanceAddress(resource, key))
            if (then[:3], then.key is None) != (now[:3], now.key is None):
                problems.add(
                    f"{some(members)} used {then}, and the rest of {resource} now uses {now}",
                    _VIA_A_FILE.format("replace-provider"),
                )
    problems.raise_any()
