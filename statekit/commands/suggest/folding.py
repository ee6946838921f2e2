"""Turns pairs into as few steps as possible: modules, a `rekey`, wildcards, then single moves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from statekit.address.model import InstanceAddress, Key, ModulePath, ResourceAddress, format_module
from statekit.address.paths import Path
from statekit.address.pattern import Pattern, StepPattern
from statekit.address.tokens import ANY_KEY
from statekit.commands.suggest.pairing import Matching, Pairs, carried, module_pairs
from statekit.diff.secrets import Secrets, is_under, secret_paths
from statekit.playbook.writer import DraftStep, literal_address, literal_text
from statekit.state.objects import Object, leaves
from statekit.terraform.plan import Effect, marked


def to_steps(found: Matching) -> list[DraftStep]:
    """Sources are destroyed and targets created, so no step gets in another's way."""
    modules = _whole_modules(found)
    rest = {old: new for old, new in found.moves.items() if not carried(old, modules)}
    steps = [*_rekeys(found, rest), *_wildcards(found, rest)]
    steps += _moves({str(old): str(new) for old, new in rest.items()})
    steps += _module_steps(found, modules)
    for old, new in found.reimports.items():
        fields = {
            "from": literal_address(old),
            "to": literal_address(new),
            "id": "{{ attributes.id }}",
        }
        comment = f"Only the type differs. Check that {new.resource.type} imports by this ID."
        steps.append(DraftStep("reimport", fields, [comment]))
    return steps


def _whole_modules(found: Matching) -> dict[ModulePath, ModulePath]:
    """Those in which nothing stays, and nothing goes elsewhere."""
    modules = module_pairs(found.moves)
    for old in found.existing:
        path = old.resource.module
        for source in (
            path[:depth] for depth in range(1, len(path) + 1) if path[:depth] in modules
        ):
            target = carried(old, {source: modules[source]})
            is_free = (
                old in found.destroyed and target not in found.existing and target not in found.new
            )
            if (
                found.moves.get(old, target if is_free and old not in found.reimports else None)
                != target
            ):
                del modules[source]
    return {
        source: target
        for source, target in modules.items()
        if not any(source[:depth] in modules for depth in range(1, len(source)))
    }


def _module_steps(found: Matching, modules: dict[ModulePath, ModulePath]) -> Iterator[DraftStep]:
    instances: defaultdict[ModulePath, set[Key]] = defaultdict(set)
    for path in {address.resource.module for address in found.existing}:
        for depth, step in enumerate(path):
            instances[_call(path[: depth + 1])].add(step.key)
    calls: defaultdict[ModulePath, dict[ModulePath, ModulePath]] = defaultdict(dict)
    for source, target in sorted(modules.items(), key=lambda pair: format_module(pair[0])):
        calls[_call(source)][source] = target
    for call, moves in calls.items():
        keys = {source[-1].key: target[-1].key for source, target in moves.items()}
        homes = {_call(target) for target in moves.values()}
        is_whole = keys.keys() == instances[call] and len(homes) == 1
        if is_whole and all(old == new for old, new in keys.items()):
            yield from _moves({format_module(call): format_module(homes.pop())})
        elif is_whole and homes == {call} and (listed := _listed(keys)):
            yield DraftStep("rekey", {"address": literal_address(format_module(call)), **listed})
        else:
            yield from _moves(
                {format_module(old): format_module(new) for old, new in moves.items()}
            )


def _call(path: ModulePath) -> ModulePath:
    return (*path[:-1], path[-1]._replace(key=None))


def _moves(pairs: Mapping[str, str]) -> list[DraftStep]:
    written = {literal_address(old): literal_address(new) for old, new in pairs.items()}
    if len(written) > 1:
        return [DraftStep("move", {"pairs": written})]
    return [DraftStep("move", {"from": old, "to": new}) for old, new in written.items()]


def _listed(keys: Mapping[Key, Key]) -> dict[str, object] | None:
    """The fields of a `rekey` step that makes these moves, if there is one."""
    kinds = {type(new) for new in keys.values()}
    if None in keys or kinds not in ({int}, {str}):
        return None
    listed = {_written(old): _written(new) for old, new in keys.items()}
    return {"as": "count", "keys": listed} if kinds == {int} else {"keys": listed}


def _written(key: Key) -> Key:
    return literal_text(key) if isinstance(key, str) else key


def _rekeys(found: Matching, rest: Pairs) -> Iterator[DraftStep]:
    """Takes what it explains out of `rest`."""
    members: defaultdict[ResourceAddress, list[InstanceAddress]] = defaultdict(list)
    for address in found.destroyed.keys() | found.existing:
        members[address.resource].append(address)
    for resource in dict.fromkeys(old.resource for old in list(rest)):
        olds = sorted(members[resource], key=lambda old: (str(type(old.key)), old.key))
        if len(olds) < 2 or any(old not in rest for old in olds):
            continue
        homes = {rest[old].resource for old in olds}
        if len(homes) == 1 and all(old.key == rest[old].key for old in olds):
            yield from _moves({str(resource): str(homes.pop())})
        elif homes == {resource} and (fields := _listed({old.key: rest[old].key for old in olds})):
            rule = _key_rule(resource.type, {rest[old].key: found.destroyed[old] for old in olds})
            yield DraftStep("rekey", {"address": literal_address(resource), **(rule or fields)})
        else:
            continue
        for old in olds:
            del rest[old]


def _key_rule(kind: str, by_new_key: Mapping[Key, Effect]) -> dict[str, object] | None:
    """An attribute that holds each instance's new key, and is no secret."""
    paths: set[Path] | None = None
    for key, effect in by_new_key.items():
        stored = Object(effect.before or {}, None, False, 0, False, [], None)
        hidden, secrets = secret_paths(kind, stored) | marked(effect.before_sensitive), Secrets()
        secrets.learn(stored.attributes, hidden)
        if not isinstance(key, str) or secrets.found_in(key):
            return None
        here = {p for p, value in leaves(effect.before) if value == key and not is_under(p, hidden)}
        paths = here if paths is None else paths & here
    if not paths:
        return None
    best = min(paths, key=lambda path: (path == ("id",), len(path), str(path)))
    steps = (f".{s}" if isinstance(s, str) and s.isidentifier() else f"[{s!r}]" for s in best)
    return {"key": f"{{{{ attributes{''.join(steps)} }}}}"}


def _wildcards(found: Matching, rest: Pairs) -> Iterator[DraftStep]:
    """Where keys carry over in order, and the pattern matches nothing else. Takes from `rest`."""
    groups: defaultdict[tuple[Pattern, Pattern], list[InstanceAddress]] = defaultdict(list)
    for old, new in rest.items():
        if _keys(new) == _keys(old):
            groups[_any_keys(old), _any_keys(new)].append(old)
    for (source, target), olds in groups.items():
        if len(olds) > 1 and sum(map(source.covers, found.existing)) == len(olds):
            yield DraftStep("move", {"from": str(source), "to": str(target)})
            for old in olds:
                del rest[old]


def _keys(address: InstanceAddress) -> list[Key]:
    keys = [*(step.key for step in address.resource.module), address.key]
    return [key for key in keys if key is not None]


def _any_keys(address: InstanceAddress) -> Pattern:
    module, mode, kind, name = address.resource
    steps = tuple(StepPattern(step.name, None if step.key is None else ANY_KEY) for step in module)
    return Pattern(False, steps, (mode, kind, name), None if address.key is None else ANY_KEY)
