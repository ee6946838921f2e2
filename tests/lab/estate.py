"""A few small local states, named a, b and so on, and what Terraform would do to them."""

import itertools
import json
import shutil

from lab.shell import DYING
from lab.states import encode, ids, instance, resource, state


def tracked(name, identifier=None, **options):
    """The resource t.NAME. Its one object's ID is its name, so it can be told wherever it goes."""
    return resource(f"t.{name}", instance(None, {"id": identifier or name}), **options)


class Estate:
    def __init__(self, sk):
        self.sk = sk

    def path(self, name):
        return self.sk.folder / f"{name}.tfstate"

    def create(self, **contents):
        """Each content is names with spaces between, or a list of resources."""
        for name, content in contents.items():
            listed = map(tracked, content.split()) if isinstance(content, str) else content
            self.path(name).write_bytes(state(*listed, lineage=name))

    def ids(self, name):
        return ids(self.path(name).read_bytes())

    def holds(self, *names):
        return [" ".join(sorted(self.ids(name).values())) for name in names]

    def edit(self, name, change):
        """A write by something other than statekit."""
        document = json.loads(self.path(name).read_bytes())
        change(document["resources"])
        self.path(name).write_bytes(encode({**document, "serial": document["serial"] + 1}))

    def add(self, name, added):
        self.edit(
            name, lambda found: found.append(tracked(added) if isinstance(added, str) else added)
        )

    def run(self, *arguments):
        """The ID of a run that must succeed."""
        return self.sk.json(*arguments, "--yes").get("run")

    def rename(self, name, old, new, *flags):
        return self.run("mv", f"t.{old}", f"t.{new}", *self.flags(name), *flags)

    def move(self, what, source, destination, *flags):
        return self.rename(source, what, what, "--into", f"{destination}.tfstate", *flags)

    def forget(self, name, what):
        return self.run("rm", f"t.{what}", *self.flags(name))

    def back_up(self, names, *flags):
        return self.sk.json("backup", *self.flags(names), *flags)["run"]

    def flags(self, names):
        return [word for name in names for word in ("-s", f"{name}.tfstate")]

    def refuses(self, *arguments, code=1):
        """The message. A dry run is refused too, nothing is written, and no lock is left."""
        self.sk.refuses(*arguments, "--dry-run", code=code)
        said = self.sk.refuses(*arguments, "--yes", code=code)
        assert not list(self.sk.folder.glob(".*.lock.info"))
        return said

    def kill_when(self, condition, *arguments):
        """Leaves the command killed at the first step at which the condition holds."""
        saved = self.sk.folder.with_name("saved")
        self.sk.store.mkdir(exist_ok=True)
        pairs = [(self.sk.folder, saved / "work"), (self.sk.store, saved / "store")]
        for folder, copy in pairs:
            shutil.copytree(folder, copy)
        for step in itertools.count(1):
            self.sk.run(*DYING, step, *arguments, "--yes", code=-9)
            if condition():
                break
            shutil.rmtree(self.sk.store)
            for folder, copy in pairs:
                shutil.copytree(copy, folder, dirs_exist_ok=True)
        shutil.rmtree(saved)
