"""Random sequences of ordinary commands on three states, with what must hold after each.

The oracle knows an object by a mark among its attributes, which no command changes. statekit goes by
types and IDs, which the commands do change, so the two have nothing in common.
"""

import io
import json
import os
import pickle
import shutil
import sys
import traceback
from collections import Counter, defaultdict
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, wraps
from unittest.mock import patch

import typer
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import statekit
from lab.dying import die_at
from lab.places import LocalPlace
from lab.servers import serving
from lab.states import encode, instance, resource, serial_of, state
from lab.warm import import_statekit
from statekit.cli import build_app

MIGRATIONS = 3
NAMES = ("t.w", "t.x", "t.y", "t.z")  # Few, so that addresses are used again.
NEW_ID = 'set: {address: AT, attributes: {id: "{{ attributes.id }}\'"}}'
FIRST_ID = 'set: {address: AT, attributes: {id: "{{ attributes.mark }}"}}'
RETYPE = "retype: {from: AT, to: RETYPED}"
EDITS = (
    *[NEW_ID, RETYPE] * 2,
    FIRST_ID,
    "set: {address: AT, json: {size: '1'}}",
    "unset: {address: AT, attributes: size, optional: true}",
    "taint: {address: AT}",
    "untaint: {address: AT}",
    "downgrade: {to: '1.5'}",
)
states = st.sampled_from("abc")
several = st.lists(states, min_size=1, max_size=3, unique=True)
tags = st.sampled_from([(), ("--tag", "T")])
picks = st.integers(0, 7)
# Mostly none. A run takes about twenty steps with a lasting effect.
kills = st.sampled_from([None] * 60 + list(range(4, 34, 2)))


def pick(items, number):
    """Counting from the newest."""
    return list(items)[-1 - number % len(items)]


def only_if(condition):
    """Hypothesis's own precondition must follow from its choices. What a kill leaves depends on
    threads too, so the rule is chosen all the same, and then does nothing."""

    def decorate(step):
        @wraps(step)
        def guarded(self, **choices):
            if condition(self):
                step(self, **choices)

        return guarded

    return decorate


def marked(key, name):
    return instance(key, {"id": name, "mark": name})


def attribute(data, name):
    """Of each object, by its address."""
    return {
        f"{entry['type']}.{entry['name']}{key}": each["attributes"][name]
        for entry in json.loads(data)["resources"]
        for each in entry["instances"]
        for key in [f"[{each['index_key']}]" if "index_key" in each else ""]
    }


def marks(data):
    return attribute(data, "mark")


def with_one_id(contents):
    """The objects that share their ID with another."""
    holders = defaultdict(set)
    for data in (data for data in contents.values() if data[:1] != b"!"):
        for at, identifier in attribute(data, "id").items():
            holders[identifier].add(marks(data)[at])
    return {mark for found in holders.values() if len(found) > 1 for mark in found}


def retyped(address):
    return "ut"[address[0] == "u"] + address[1:]


def first_content(name):
    pairs = [
        resource(f"t.pair{n}", *(marked(k, f"{name} pair{n} {k}") for k in (0, 1)))
        for n in range(MIGRATIONS)
    ]
    free = [resource(at, marked(None, f"{name} {at}")) for at in NAMES[:2]]
    return state(*pairs, *free, lineage=name)


@cache
def command_line():
    return typer.main.get_command(build_app())


def run_here(arguments):
    """The command line in this process, without the time that Python takes to start."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        code = command_line().main(arguments, standalone_mode=False)
    return code, stdout.buffer.getvalue(), stderr.buffer.getvalue().decode()


def run_killed(arguments, step):
    """In a child process, which dies at that step if it gets so far."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            die_at(step, is_remote=True)
            with open(writer, "wb") as pipe:
                pickle.dump(run_here(arguments), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return (code, b"", "") if code else pickle.loads(answer)


class Sequences(RuleBasedStateMachine):
    """Each migration swaps a pair of its own, so a state shows which of them are in effect."""

    def __init__(self, sk, gitlab, seen):
        super().__init__()
        for folder in (sk.store, *sk.folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        gitlab.states.clear()
        (sk.folder / "states").mkdir()
        self.sk, self.seen, self.log = sk, seen, []
        self.places = {name: LocalPlace(sk.folder / f"states/{name}.tfstate") for name in "ab"}
        self.places["c"] = gitlab.place("c")
        self.spare = LocalPlace(sk.folder / "states/copy.tfstate")
        for name, place in self.places.items():
            place.put(first_content(name))
            statekit.backup(place.location)  # Or the store could not tell whether a swap has run.
        self.migrations = 0
        self.add_migration()
        self.tracked, self.may_go = set(self.objects()), set()
        self.runs, self.backups, self.snapshots = {}, [], []
        self.brought_in = {}  # By run.
        self.last_write, self.is_interrupted, self.has_plan = None, False, False
        self.checked = {}
        self.alike = (
            set()
        )  # Objects that were left with one ID, which the manual says it cannot tell apart.
        self.came_back = {name: set() for name in self.places}
        self.past = {name: {data: None} for name, data in self.contents().items()}
        seen["sequences"] += 1

    def contents(self):
        return {name: place.get() for name, place in self.places.items()}

    def addresses(self):
        """Each object's state and address, leaving out a state whose write was cut short."""
        whole = {name: data for name, data in self.contents().items() if data[:1] != b"!"}
        return [
            (found, (name, at)) for name, data in whole.items() for at, found in marks(data).items()
        ]

    def objects(self):
        return [found for found, _ in self.addresses()]

    def free(self, name):
        """With those that were given the type u."""
        found = (at for _, (held_by, at) in self.addresses() if held_by == name)
        return [at for at in found if f"t{at[1:]}" in NAMES]

    def flags(self, names):
        return [word for name in names for word in ("-s", self.places[name].location)]

    def command(self, *arguments, kill=None, may_go=()):
        """The JSON output, or None if it was refused or killed."""
        before, was_at = self.contents(), dict(self.addresses())
        arguments = [*map(str, arguments), "--json"]
        code, output, said = run_killed(arguments, kill) if kill else run_here(arguments)
        self.log.append(f"{' '.join(arguments)} -> {code} {said}")
        self.seen[f"{arguments[0]}: {code}"] += 1
        self.may_go |= set(may_go)
        is_written = self.contents() != before
        self.last_write = None if is_written or arguments[0] == "snapshots" else self.last_write
        assert code in ((0, 1, 3, 4, -9) if self.is_interrupted else (0, 1, -9)), self.log
        assert not (code in (1, 3) and is_written), ("a refusal wrote", self.log)
        self.is_interrupted |= code == -9
        if code == -9:
            return None
        result = json.loads(output)
        self.snapshots += [each["snapshot"] for each in result["states"] if "snapshot" in each]
        if is_written and "run" in result:
            now = dict(self.addresses())
            moved = {
                found: was_at[found] for found in now if was_at.get(found, now[found]) != now[found]
            }
            self.runs[result["run"]] = self.runs.get(result["run"], {}) | moved
            self.brought_in[result["run"]] = now.keys() - was_at.keys()
            may_be_refused = self.is_interrupted or with_one_id(before)  # To share an ID again.
            self.last_write = None if may_be_refused else result["run"]
        return None if code else result

    def write_from_outside(self, name, edit):
        place, self.last_write = self.places[name], None
        document = json.loads(place.get())
        edit(document["resources"])
        place.put(encode({**document, "serial": document["serial"] + 1}))

    @precondition(lambda self: self.migrations < MIGRATIONS)
    @rule()
    def add_migration(self):
        swap = f"rekey: {{address: t.pair{self.migrations}, as: count, keys: {{0: 1, 1: 0}}}}"
        self.sk.playbook(swap, name=f"migrations/{self.migrations}.yaml")
        self.migrations += 1

    @rule(name=states, which=picks, where=picks, tag=tags, kill=kills)
    def move_within(self, name, which, where, tag, kill):
        self.move_between(name, name, which, where, tag, kill)

    @rule(name=states, into=states, which=picks, where=picks, tag=tags, kill=kills)
    def move_between(self, name, into, which, where, tag, kill):
        vacant = [at for at in NAMES if at not in self.free(into)]
        source, target = pick(self.free(name) or NAMES, which), pick(vacant or NAMES, where)
        other = () if into == name else ("--into", self.places[into].location)
        self.command(
            "mv",
            source,
            source[0] + target[1:],
            *self.flags(name),
            *other,
            *tag,
            "--yes",
            kill=kill,
        )

    @rule(name=states, which=picks, kill=kills)
    def forget(self, name, which, kill):
        address = pick(self.free(name) or NAMES, which)
        named = [found for found, at in self.addresses() if at == (name, address)]
        self.command("rm", address, *self.flags(name), "--yes", kill=kill, may_go=named)

    @rule(name=states, which=picks, step=st.sampled_from(EDITS), tag=tags, kill=kills)
    def edit_an_object(self, name, which, step, tag, kill):
        at = pick(self.free(name) or NAMES, which)
        step = step.replace("AT", at).replace("RETYPED", retyped(at))
        self.log.append(step)
        playbook = self.sk.playbook(step, name="states/edit.yaml")
        self.command("apply", playbook, "--again", *self.flags(name), *tag, "--yes", kill=kill)

    def set_id(self, name, at, identifier, *flags):
        self.log.append(
            step := f"set: {json.dumps({'address': at, 'attributes': {'id': identifier}})}"
        )
        playbook = self.sk.playbook(step, name="states/edit.yaml")
        return self.command("apply", playbook, "--again", *self.flags(name), *flags, "--yes")

    @rule(
        name=states,
        which=picks,
        holder=states,
        whose=picks,
        undo=st.sampled_from(["rollback", "rollback", "set"]),
    )
    @only_if(lambda self: not self.is_interrupted)
    def use_anothers_id_and_take_that_back(self, name, which, holder, whose, undo):
        at, theirs = pick(self.free(name) or NAMES, which), pick(self.free(holder) or NAMES, whose)
        own, other = (
            attribute(self.places[n].get(), "id").get(a) for n, a in ((name, at), (holder, theirs))
        )
        if None in (own, other) or own == other:
            return
        if holder == name and at[0] == theirs[0]:
            assert not self.set_id(name, at, other), ("a shared ID was not refused", self.log)
        if done := self.set_id(name, at, other, "--no-verify"):
            self.seen["another's ID"] += 1
            undone = (
                self.set_id(name, at, own, "--no-verify")
                if undo == "set"
                else self.command("rollback", done["run"], "--yes")
            )
            assert undone or self.alike, ("an ordinary undo was refused", self.log)

    @rule(
        name=states,
        into=states,
        which=picks,
        where=picks,
        earlier=picks,
        kinds=st.lists(st.sampled_from(["id", "type", "move", "restore"]), min_size=2, max_size=4),
        is_a_folder=st.booleans(),
        kill=kills,
    )
    @only_if(lambda self: not self.is_interrupted)
    def run_several_steps_on_one_object(
        self, name, into, which, where, earlier, kinds, is_a_folder, kill
    ):
        at, then = pick(self.free(name) or NAMES, which), pick(self.past[name], earlier)
        mark = marks(self.places[name].get()).get(at)
        was_at = next((a for a, found in marks(then).items() if found == mark), at)
        vacant = pick([a for a in NAMES if a not in self.free(into)] or NAMES, where)
        source, steps = self.sk.write("states/source", then), []
        for kind in kinds:
            if kind == "restore" and was_at in marks(then):
                steps.append(f"restore: {{address: {was_at}, from: {source}}}")
                self.came_back[name] |= {marks(then)[was_at]} - set(self.objects())
                at = was_at
            elif at and kind == "move":
                target, other = (
                    at[0] + vacant[1:],
                    "" if into == name else f", into: '{self.places[into].location}'",
                )
                steps.append(f"move: {{from: {at}, to: {target}{other}}}")
                at = None if other else target
            elif at and kind != "restore":
                steps.append(
                    (NEW_ID if kind == "id" else RETYPE)
                    .replace("AT", at)
                    .replace("RETYPED", retyped(at))
                )
                at = retyped(at) if kind == "type" else at
        self.log.append(f"{steps}, as a folder: {is_a_folder}")
        folder = f"states/steps{len(self.log)}"
        for number, some in enumerate([[step] for step in steps] if is_a_folder else [steps]):
            self.sk.playbook(*some, name=f"{folder}/step{number}.yaml")
        if steps and self.command(
            "apply", folder, "--again", *self.flags(name), "--yes", kill=kill
        ):
            self.seen["several steps"] += 1

    @rule(name=states, which=picks, kill=kills)
    @only_if(lambda self: not self.is_interrupted)
    def push_earlier_objects(self, name, which, kill):
        """With today's serial and pairs, so that only the objects can be a reason to refuse."""
        now, then = (json.loads(d) for d in (self.places[name].get(), pick(self.past[name], which)))
        resources = [r for r in now["resources"] if r["name"].startswith("pair")]
        resources += [r for r in then["resources"] if not r["name"].startswith("pair")]
        content = encode({**now, "serial": now["serial"] + 1, "resources": resources})
        file = self.sk.write("states/pushed", content)
        pushed = set(marks(content).values())
        self.came_back[name] |= pushed - set(self.objects())
        self.command("push", file, *self.flags(name), "--yes", kill=kill)

    @rule(name=states, which=picks, what=picks, replaces=st.booleans(), tag=tags, kill=kills)
    @only_if(lambda self: not self.is_interrupted)
    def restore_one_object(self, name, which, what, replaces, tag, kill):
        then = pick(self.past[name], which)
        held = {at: found for at, found in marks(then).items() if "pair" not in at}
        address, was_at = pick(held or NAMES, what), dict(self.addresses())
        source = f"@{serial_of(then)}" if what % 2 else self.sk.write("states/source", then)
        named = [found for found, at in was_at.items() if at == (name, address) and replaces]
        self.came_back[name] |= {held.get(address)} - was_at.keys()
        arguments = "restore", address, "--from", source, *self.flags(name), *tag, "--yes"
        if self.command(*arguments, *["--replace"] * replaces, kill=kill, may_go=named):
            others = {found: at for found, at in was_at.items() if at != (name, address)}
            assert dict(self.addresses()) == {**others, held[address]: (name, address)}, self.log

    @rule(names=several, tag=tags, kill=kills)
    def migrate(self, names, tag, kill):
        done = self.command("apply", "migrations", *self.flags(names), *tag, "--yes", kill=kill)
        assert done or self.is_interrupted, self.log
        for name in names if done else ():
            assert self.unswapped(self.places[name]) == set(), self.log

    @rule(names=several)
    def save_plan(self, names):
        saved = self.command("plan", "migrations", *self.flags(names), "--out", "states/plan")
        self.has_plan |= bool(saved)

    @rule(kill=kills)
    @only_if(lambda self: self.has_plan)
    def apply_saved_plan(self, kill):
        self.command("apply", "--plan", "states/plan", "--yes", kill=kill)

    @rule(name=states, where=picks)
    @only_if(lambda self: not self.is_interrupted)
    def terraform_adds(self, name, where):
        self.log.append(found := f"added from outside to {name}, {len(self.log)}")
        vacant = [at for at in NAMES if at not in self.free(name)]
        added = resource(pick(vacant or [f"t.n{len(self.log)}"], where), marked(None, found))
        self.write_from_outside(name, lambda resources: resources.append(added))
        self.tracked.add(found)

    @rule(name=states)
    @only_if(lambda self: not self.is_interrupted)
    def terraform_refreshes(self, name):
        self.log.append(note := f"refreshed from outside: {name}, {len(self.log)}")
        self.write_from_outside(
            name, lambda found: found[0]["instances"][0]["attributes"].update(note=note)
        )

    @rule(names=several, tag=st.sampled_from([(), ("--tag", "B")]), kill=kills)
    def back_up(self, names, tag, kill):
        if done := self.command("backup", *self.flags(names), *tag, kill=kill):
            self.backups.append(done["run"])

    @rule(which=picks, only=st.sampled_from(["", "", "a", "b", "c"]), kill=kills)
    @only_if(lambda self: self.runs)
    def roll_back_a_run(self, which, only, kill):
        run = pick(self.runs, which)
        # A run that wrote one state, given with another, is restored there, and needs the flag.
        self.command(
            "rollback", run, *self.flags(only), "--yes", kill=kill, may_go=self.brought_in[run]
        )

    @rule()
    @only_if(lambda self: self.last_write)
    def undo_what_was_just_done(self):
        run = self.last_write
        done = self.command("rollback", run, "--yes", may_go=self.brought_in[run])
        assert done or self.is_interrupted, ("an ordinary undo was refused", self.log)

    @rule(names=several, kill=kills)
    def roll_back_the_last_write(self, names, kill):
        # The undo of a push or a restore forgets what that brought in.
        pushed = [found for name in names for found in self.came_back[name]]
        self.command("rollback", *self.flags(names), "--yes", kill=kill, may_go=pushed)

    @rule(tag=st.sampled_from("TB"), kill=kills)
    def roll_back_a_tag(self, tag, kill):
        restored = [found for each in self.came_back.values() for found in each if tag == "T"]
        self.command("rollback", "--tag", tag, "--yes", kill=kill, may_go=restored)

    @rule(which=picks, only=st.sampled_from(["", "", "a", "b", "c"]), kill=kills)
    @only_if(lambda self: self.backups)
    def restore_a_backup(self, which, only, kill):
        self.command("rollback", pick(self.backups, which), *self.flags(only), "--yes", kill=kill)

    @rule(which=picks, kill=kills)
    @only_if(lambda self: self.snapshots)
    def restore_a_snapshot(self, which, kill):
        self.command("rollback", pick(self.snapshots, which), "--yes", kill=kill)

    @rule(which=picks, kill=kills)
    def restore_a_version(self, which, kill):
        version = pick(self.places["c"].stored.versions, which)
        self.command("rollback", *self.flags("c"), "--to-version", version, "--yes", kill=kill)

    @rule(which=picks, kill=kills)
    @only_if(lambda self: self.runs)
    def revert(self, which, kill):
        run, was_at = pick(self.runs, which), dict(self.addresses())
        if self.command("revert", run, "--yes", kill=kill) and not self.is_interrupted:
            for found, place in self.addresses():
                assert place in (was_at[found], self.runs[run].get(found)), (found, self.log)

    @rule(name=states)
    @only_if(lambda self: not self.is_interrupted)
    def copy(self, name):
        source = self.places[name].location
        assert self.command("copy", source, self.spare.location, "--force", "--yes"), self.log
        self.check_migrations(self.spare)

    @rule(keep=st.integers(0, 3), kill=kills)
    def prune(self, keep, kill):
        self.command("snapshots", "prune", "--keep-last", keep, "--yes", kill=kill)

    @rule(kill=kills)
    @only_if(lambda self: self.is_interrupted)
    def recover(self, kill):
        if self.command("recover", "--yes", kill=kill) or not kill:
            assert self.log[-1].partition(" -> ")[2].startswith("0"), self.log
            self.is_interrupted = False

    def unswapped(self, place):
        found = marks(place.get())
        return {n for n in range(self.migrations) if found[f"t.pair{n}[0]"].endswith("0")}

    def check_migrations(self, place):
        (planned,) = statekit.plan("migrations", place.location).states
        pending = {int(change.source[len("t.pair")]) for change in planned.changes}
        assert pending == self.unswapped(place), (place.location, self.log)

    def note_objects_with_one_id(self):
        """A rollback can bring back a content in which --no-verify had allowed that."""
        shared = with_one_id(self.contents())
        self.seen["sequences with a shared ID"] += bool(shared and not self.alike)
        self.alike |= shared

    @invariant()
    def each_object_is_in_one_state_and_each_migration_in_effect_once(self):
        if self.is_interrupted:
            return
        counts = Counter(self.objects())
        assert {found for found, n in counts.items() if n > 1} <= self.alike, self.log
        assert self.tracked - self.may_go - counts.keys() <= self.alike, self.log
        self.note_objects_with_one_id()
        assert not any(place.is_locked() for place in self.places.values()), self.log
        self.tracked, self.may_go = set(counts), set()
        records = sorted(self.sk.store.glob("records/*/*"))
        for name, place in self.places.items():
            if self.checked.get(name) != (now := (place.get(), self.migrations, records)):
                self.check_migrations(place)
            self.checked[name] = now
            self.past[name].setdefault(now[0])

    def teardown(self):
        if self.is_interrupted and not sys.exc_info()[0]:
            self.recover(kill=None)
            self.each_object_is_in_one_state_and_each_migration_in_effect_once()


def run_sequences(sk, gitlab, count, steps, seed_number=0):
    """How often each command gave each exit code."""
    import_statekit()
    seen = Counter()
    # A failure prints its whole log. Shrinking it would take an hour.
    options = settings(
        max_examples=count,
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )

    def without_keep_alive(request):
        """Or a child that is killed could leave half a request on its parent's connection."""
        return *gitlab(request)[:2], {"Connection": "close"}

    with (
        serving(without_keep_alive) as gitlab.url,
        patch.dict(os.environ, sk.env | {"GITLAB_HOST": gitlab.url}),
    ):
        run_state_machine_as_test(
            seed(seed_number)(lambda: Sequences(sk, gitlab, seen)), settings=options
        )
    return seen
