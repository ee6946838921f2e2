"""`make bench`: statekit beside Terraform, as whole processes. Exits 1 if a target is missed."""

import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import programs, servers
from lab.faults import Proxy
from lab.places import Bucket
from lab.shell import QUICKER_TERRAFORM, ROOT, STATEKIT, Shell, sealed_environment
from lab.states import BEFORE, instance, resource, state, with_serial
from lab.terraform import Terraform
from proof.meter import Cost, measure

REPEATS = 3
REKEY = "rekey: {address: aws_iam_user.member, key: '{{ attributes.name }}'}"
APPLY = (STATEKIT, "apply", "playbook.yaml", "--yes")
missed = []


def once(shell, source, *commands):
    """The commands in turn, on a fresh copy of the state and an empty store."""
    shutil.copyfile(source, shell.folder / "terraform.tfstate")
    shutil.rmtree(shell.store, ignore_errors=True)
    cpu, megabytes, seconds = zip(*(measure(shell, *c) for c in commands), strict=True)
    for backup in shell.folder.glob("*.backup"):
        backup.unlink()
    return Cost(sum(cpu), max(megabytes), sum(seconds))


def middle(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def median(shell, source, command):
    return middle(once(shell, source, command) for _ in range(REPEATS))


def verdict(name, holds):
    missed.extend([] if holds else [name])
    return "" if holds else "  MISSED"


def generated(shell, size):
    path = shell.folder / f"{size}.json"
    if not path.exists():
        shell.run(sys.executable, ROOT / "tests/lab/make_state.py", size, path)
    return path


def release_0_2(shell):
    """The words that run it, from the git history and with the one library that it alone needs."""
    folder = shell.folder / "released"
    folder.mkdir()
    shell.run("sh", "-ec", f"git -C {ROOT} archive f0f88a8 | tar x -C {folder}")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "-t", folder, "zlib-ng"], check=True
    )
    return "/usr/bin/env", f"PYTHONPATH={folder}", STATEKIT


def beside_terraform(shell):
    print("instances  state mv calls  Terraform          statekit         release 0.2")
    shell.playbook(REKEY)
    earlier = (*release_0_2(shell), *APPLY[1:])
    for size, calls in [(1_000, 100), (10_000, 1), (100_000, 1)]:
        moves = [
            (
                programs.binary("1.15"),
                "state",
                "mv",
                f"aws_iam_user.member[{n}]",
                f'aws_iam_user.member["user-{n:05}"]',
            )
            for n in range(calls)
        ]
        source = generated(shell, size)
        theirs = once(shell, source, *moves)
        # In turns, so that a busy spell of the machine falls on both.
        turns = [(once(shell, source, APPLY), once(shell, source, earlier)) for _ in range(7)]
        ours, old = map(middle, zip(*turns, strict=True))
        holds = ours.cpu <= 1.15 * old.cpu if calls == 1 else theirs.cpu >= 60 * ours.cpu
        print(
            f"{size:>9,}  {calls:>14}  {theirs.cpu:6.2f} s {theirs.megabytes:5.0f} MB  {ours.cpu:5.2f} s {ours.megabytes:4.0f} MB"
            f"  {old.cpu:5.2f} s{verdict(size, holds)}"
        )


_PROVIDER = """provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}
module "m" { source = "../../module" }
"""
_USERS = 'resource "aws_iam_user" "%s" {\n  count = 30\n  name  = "u${count.index}"\n}\n'


def proof(shell):
    """With the real aws provider. The roots are copies of one, so moto holds 30 users in all."""
    plugins = f"-plugin-dir={programs.PLUGINS / 'new'}"
    with servers.moto() as url:
        shell.env |= {"AWS_ENDPOINT_URL": url, "STATEKIT_BINARY": programs.binary("1.15")}
        shell.write("module/main.tf", _USERS % "old")
        tf = Terraform(shell, "1.15", "live/0").write(_PROVIDER)
        tf("init", plugins)
        text = (tf.apply().path / "terraform.tfstate").read_text()
        for number in range(1, 20):
            copy = shutil.copytree(tf.path, tf.path.with_name(str(number)), symlinks=True)
            lineage = json.loads(text)["lineage"]
            (copy / "terraform.tfstate").write_text(text.replace(lineage, f"copy-{number}"))
        plan = middle(measure(shell, tf.binary, "plan", cwd=tf.path) for _ in range(REPEATS)).cpu
        shell.write("module/main.tf", _USERS % "new")
        names = "module.m.aws_iam_user.old", "module.m.aws_iam_user.new"
        shell.playbook("move: {{from: {}, to: {}}}".format(*names))
        fleet = (*APPLY, "-s", "live", "--recursive", "--verify", "--jobs", "2")
        one = measure(shell, STATEKIT, "mv", *names, "--verify", "--dry-run", cwd=tf.path).cpu
        twenty = measure(shell, *fleet, "--dry-run").cpu
        again = measure(shell, *fleet, "--resume").cpu
    print(f"\nOne plan with the aws provider: {plan:.2f} s")
    for name, cpu, base, most in (
        ("a proved mv of 30 objects", one, plan, 1.6),
        ("a proved apply on 20 roots", twenty, 20 * plan, 1.5),
        ("the same with --resume", again, twenty, 0.1),
    ):
        print(f"{name:28}{cpu:7.2f} s  x{cpu / base:.2f}{verdict(name, cpu <= most * base)}")


_TO_FORMAT_3 = """
import json, sys
def flat(value, key):
    if isinstance(value, dict):
        yield key + "%", str(len(value))
        for name, inner in value.items():
            yield from flat(inner, f"{key}{name}.")
    elif value is not None:
        yield key[:-1], value if isinstance(value, str) else json.dumps(value)
modules = {}
for entry in json.load(open(sys.argv[1]))["resources"]:
    for each in entry["instances"]:
        attributes = {k: v for k, v in flat(each["attributes"], "") if k != "%"}
        found = {"type": entry["type"], "primary": {"id": attributes["id"], "attributes": attributes}, "provider": "provider.aws"}
        modules.setdefault(entry.get("module", ""), {})[f"{entry['type']}.{entry['name']}.{each['index_key']}"] = found
listed = [{"path": ["root", *name.split(".")[1:]], "outputs": {}, "resources": found} for name, found in modules.items()]
json.dump({"version": 3, "terraform_version": "0.11.14", "serial": 1, "lineage": "l", "modules": listed}, open(sys.argv[2], "w"), indent=4)
"""


def costs_at(shell, size):
    source, old = generated(shell, size), shell.folder / "old.json"
    shell.run(sys.executable, "-c", _TO_FORMAT_3, source, old)
    shell.playbook(REKEY)
    yield "apply", median(shell, source, APPLY)
    shutil.copyfile(shell.folder / "terraform.tfstate", shell.folder / "after.json")
    yield "diff", median(shell, source, (STATEKIT, "diff", ".", "after.json"))
    yield "doctor", median(shell, source, (STATEKIT, "doctor"))
    yield (
        "upgrade",
        median(shell, old, (STATEKIT, "upgrade", "--to", "1.x", "--yes", "--no-verify")),
    )
    member = "aws_iam_user.member"
    shell.playbook(
        *(
            f"move: {json.dumps({'from': f'{member}[{n}]', 'to': f'{member}_{n}'})}"
            for n in range(size // 10)
        )
    )
    yield "N/10 steps", median(shell, source, APPLY)


def growth(shell):
    print("\ncommand      10,000           100,000          CPU    memory")
    small, large = dict(costs_at(shell, 10_000)), dict(costs_at(shell, 100_000))
    for name, a in small.items():
        b = large[name]
        cpu, memory = b.cpu / a.cpu, b.megabytes / a.megabytes
        print(
            f"{name:<11}  {a.cpu:5.2f} s {a.megabytes:4.0f} MB  {b.cpu:5.2f} s {b.megabytes:4.0f} MB"
            f"  x{cpu:<5.1f} x{memory:<4.1f}{verdict(name, max(cpu, memory) <= 12)}"
        )


def set_values(shell):
    print("\n`set` on 10,000 of 100,000 instances, in turns with the re-key of as many:")
    source = generated(shell, 100_000)
    values = {"id": "{{ attributes.id | upper }}", "tags.Team": "platform"}
    step = json.dumps({"address": "aws_iam_user.member", "attributes": values})
    playbooks = shell.playbook(REKEY), shell.playbook(f"set: {step}", name="set.yaml")
    turns = [
        [once(shell, source, (STATEKIT, "apply", playbook, "--yes")) for playbook in playbooks]
        for _ in range(REPEATS)
    ]
    rekey, edit = map(middle, zip(*turns, strict=True))
    print(
        f"re-key {rekey.cpu:.2f} s, set {edit.cpu:.2f} s {edit.megabytes:.0f} MB"
        f"  x{edit.cpu / rekey.cpu:.2f}{verdict('set', edit.cpu <= 2 * rekey.cpu)}"
    )


def long_values(shell):
    line = "install --mode=0644 /opt/app/{0}.conf /etc/app/ && echo step: {0} >> setup.log\n"
    script = "".join(map(line.format, range(20_000)))[:1_000_000]
    for name, ending in (("old.json", "exit 0"), ("new.json", "exit 1")):
        hosts = (instance(n, {"user_data": f"# {n}\n{script}{ending}"}) for n in range(20))
        password = resource("random_password.db", instance(None, {"result": "x9!kQ2-vv71Lm0pZ"}))
        shell.write(name, state(resource("aws_instance.web", *hosts), password))
    command = STATEKIT, "diff", "old.json", "new.json", "--show-values"
    cost = middle(measure(shell, *command) for _ in range(REPEATS))
    print(
        f"\n`diff --show-values` on twenty changed strings of 1 MB: {cost.cpu:.2f} s"
        f"{verdict('long values', cost.cpu <= 2)}"
    )


def large_steps_at(size):
    """For each case, the earlier state, today's, and the step."""
    restore = "restore: {address: t.a, from: earlier.json}"
    for name, identifier in (("restore, no IDs", "none"), ("restore, one ID", "same")):
        members = (instance(n, {"id": identifier, "n": str(n)}) for n in range(size))
        others = (instance(n, {"id": identifier, "n": f"b{n}"}) for n in range(size))
        newer = resource("t.b" if identifier == "none" else "u.b", *others)
        yield name, state(resource("t.a", *members)), state(newer), restore
    outputs = {f"old_{n}": {"value": n, "type": "number"} for n in range(size)}
    move = "move: {from: 'output.old_*', to: 'output.new_*'}"
    yield "move outputs", b"", state(outputs=outputs), move
    tags = {f"k{n}": "old" for n in range(size // 5)}
    values = {f"tags.{name}": "new" for name in tags}
    step = f"set: {json.dumps({'address': 't.a', 'attributes': values})}"
    yield "set, N/5 paths", b"", state(resource("t.a", instance(None, {"tags": tags}))), step


def large_steps(shell):
    print("\none step on N       500      5,000")
    for cases in zip(large_steps_at(500), large_steps_at(5_000), strict=True):
        costs = []
        for _, earlier, today, step in cases:
            shell.write("earlier.json", earlier)
            shell.playbook(step)
            costs.append(
                median(shell, shell.write("today.json", today), (*APPLY, "--no-verify")).cpu
            )
        name, growth = cases[0][0], costs[1] / costs[0]
        print(
            f"{name:<16} {costs[0]:5.2f} s  {costs[1]:6.2f} s  x{growth:.1f}{verdict(name, growth <= 12)}"
        )


def long_document(shell):
    for name, last in (("old.json", "Allow"), ("new.json", "Deny")):
        rules = [
            {"Sid": f"s{n}", "Effect": "Allow", "Resource": [f"r/{n}"] * 4} for n in range(50_000)
        ]
        policy = json.dumps({"Statement": [*rules, {"Effect": last}]})
        shell.write(name, state(resource("t.a", instance(None, {"policy": policy}))))
    shown = STATEKIT, "diff", "old.json", "new.json", "--show-values"
    cost = middle(measure(shell, *shown) for _ in range(REPEATS))
    print(
        f"\n`diff --show-values` on one JSON string of {len(policy) / 1e6:.0f} MB: {cost.cpu:.2f} s"
        f" {cost.megabytes:.0f} MB{verdict('long document', cost.cpu <= 2)}"
    )


_HISTORY = """
import json, sys
from lab.places import client
url, bucket, key, source, count = sys.argv[1:]
document, s3 = json.load(open(source)), client(url, "s3")
instances = [each for entry in document["resources"] for each in entry["instances"]]
for serial in range(1, int(count) + 1):
    for each in instances[serial * 3 : serial * 3 + 3]:
        each["attributes"]["tags"] = {"Release": f"r{serial}"}
    data = json.dumps({**document, "serial": serial}, indent=2)
    s3.put_object(Bucket=bucket, Key=key, Body=data)
    open(f"{serial}.tfstate", "w").write(data)
"""


def log(shell):
    print("\n`log` on versions of 1,000 instances in S3, each with three changed tags:")
    costs = {}
    with servers.moto() as url, servers.serving(proxy := Proxy(url)) as front:
        shell.env["AWS_ENDPOINT_URL"], bucket = front, Bucket(url)
        for count in (20, 200):
            place = bucket.place(f"{count}.tfstate")
            where = url, bucket.name, place.key, generated(shell, 1_000), count
            shell.run(sys.executable, "-c", _HISTORY, *where, env={"PYTHONPATH": ROOT / "tests"})
        for count, flags, needed in [(200, ("--limit", 5), 6), (20, (), 20), (200, (), 200)]:
            proxy.reset()
            location = bucket.place(f"{count}.tfstate").location
            cost = costs[needed] = measure(shell, STATEKIT, "log", "-s", location, *flags)
            read = [r.path for r in proxy.requests if "versionId=" in r.path]
            is_frugal = len(read) == len(set(read)) == needed and proxy.most_at_once > 1
            print(
                f"{count:>5} versions {' '.join(map(str, flags)):<9}  {len(read):>3} downloads, {proxy.most_at_once} at once"
                f"  {cost.cpu:5.2f} s {cost.megabytes:4.0f} MB{verdict('downloads', is_frugal)}"
            )
    listing = programs.binary("1.15"), "state", "list"
    theirs = sum(measure(shell, *listing, f"-state={n}.tfstate").cpu for n in range(1, 201))
    ratio, growth = theirs / costs[200].cpu, costs[200].megabytes / costs[20].megabytes
    print(
        f"`terraform state list` on each of the 200: {theirs:.1f} s  1/{ratio:.1f}{verdict('log', ratio >= 5)}"
        f"; memory x{growth:.2f}{verdict('log memory', growth < 1.25)}"
    )


def fleet(shell):
    with servers.moto() as url:
        shell.env["AWS_ENDPOINT_URL"] = url
        bucket = Bucket(url)
        places = [bucket.place(f"live/{n}.tfstate") for n in range(100)]
        for place in places:
            place.put(BEFORE)
        folders = [
            Terraform(shell, "1.15", p.key).write(p.backend_block("1.15")).init() for p in places
        ]
        turns = []
        for _ in range(REPEATS):
            pulls = [measure(shell, tf.binary, "state", "pull", cwd=tf.path) for tf in folders]
            shutil.rmtree(shell.store, ignore_errors=True)
            backup = measure(
                shell, STATEKIT, "backup", f"s3://{bucket.name}/live/?{places[0].query}"
            )
            turns.append((sum(pull.seconds for pull in pulls), backup.seconds))
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    print(
        f"\n100 states in S3: `terraform state pull` in a loop {theirs:.1f} s, `statekit backup` {ours:.2f} s",
        end="",
    )
    print(f", 1/{theirs / ours:.1f}{verdict('backup', theirs >= 10 * ours)}")


def encryption(shell):
    source, backup, keys = generated(shell, 100_000), (STATEKIT, "backup"), (None, "A" * 43 + "=")
    costs = {key: [] for key in keys}
    for key in keys * 5:
        shell.env["STATEKIT_STORE_KEY"] = key
        costs[key].append(once(shell, source, backup))
    clear, encrypted = (middle(costs[key]).cpu for key in keys)
    print(
        f"\nbackup of 100,000 instances: {clear:.2f} s, and {encrypted:.2f} s encrypted, "
        f"x{encrypted / clear:.2f}{verdict('encryption', encrypted <= 1.1 * clear)}"
    )


def nightly(shell):
    with servers.moto() as url, servers.serving(proxy := Proxy(url)) as counted:
        shell.env["AWS_ENDPOINT_URL"] = url
        bucket, store = Bucket(url, has_table=False), Bucket(url, has_table=False)
        for number in range(1_000):
            bucket.place(f"{number}.tfstate").put(with_serial(BEFORE, number))
        backup = STATEKIT, "backup", f"s3://{bucket.name}/"
        shell.env["STATEKIT_STORE"] = f"s3://{store.name}/?endpoint={counted}&use_path_style=true"
        print("\nRequests to the store for each of 1,000 states in S3:")
        for key, night in itertools.product((None, "A" * 43 + "="), ("first", "unchanged")):
            shell.env["STATEKIT_STORE_KEY"] = key
            proxy.reset()
            shell.run(*backup)
            each = len(proxy.requests) / 1_000
            is_met = verdict("nightly", night == "first" or each <= 4)
            print(f"  {'encrypted' if key else 'clear':9} {night:9} {each:.3f}{is_met}")


_BLOCK = """resource "aws_instance" "web{0}" {{
  ami       = var.ami # The base image.
  subnet_id = aws_subnet.main.id
  user_data = "${{aws_instance.web{1}.id}}-${{local.name}}"

  tags = {{
    Name = "web-{0}"
  }}
}}

"""


def rename(shell):
    print("\nA rename with a reference in every block, without the plan:")
    for name, size in (("in files of 1,000 lines", 100), ("in one file", 10**6)):
        costs = []
        for blocks in (1_000, 10_000):
            runs = []
            for _ in range(REPEATS):
                shutil.rmtree(shell.folder / "code", ignore_errors=True)
                shell.write("code/subnet.tf", 'resource "aws_subnet" "main" {}\n')
                for first in range(0, blocks, size):
                    numbers = range(first, min(first + size, blocks))
                    shell.write(
                        f"code/{first}.tf", "".join(_BLOCK.format(n, n + 1) for n in numbers)
                    )
                names = "aws_subnet.main", "aws_subnet.private"
                runs.append(
                    measure(
                        shell,
                        STATEKIT,
                        "refactor",
                        "rename",
                        *names,
                        "--dir",
                        "code",
                        "--no-verify",
                        "--yes",
                    )
                )
            costs.append(middle(runs))
        small, large = (cost.cpu for cost in costs)
        is_met = verdict("rename", large <= 3 and large <= 12 * small)
        print(
            f"  {name:24} 10,000 lines {small:.2f} s, 100,000 lines {large:.2f} s (x{large / small:.1f}){is_met}"
        )


def fleet_memory(shell):
    shell.playbook(REKEY)
    print("\nPeak memory of one apply, on states of 1,000 instances with a tenth re-keyed:")
    peaks = []
    for size in (20, 200):
        shutil.rmtree(shell.folder / "fleet", ignore_errors=True)
        for number in range(size):
            shell.write(f"fleet/{number}.tfstate", generated(shell, 1_000).read_bytes())
        cost = measure(shell, *APPLY, "-s", "fleet", "--recursive", "--again")
        peaks.append(cost.megabytes)
        print(
            f"{size:>9} states  {peaks[-1]:4.0f} MB{verdict('fleet', peaks[-1] < 1.5 * peaks[0])}"
        )


def inventory(shell):
    print("\n`inventory` of states of 100 instances on S3:")
    data, costs = generated(shell, 100).read_bytes(), []
    with servers.moto() as url:
        shell.env["AWS_ENDPOINT_URL"] = url
        for size in (100, 1_000):
            bucket = Bucket(url)
            for number in range(size):
                bucket.s3.put_object(Bucket=bucket.name, Key=f"{number}.tfstate", Body=data)
            costs.append(cost := measure(shell, STATEKIT, "inventory", f"s3://{bucket.name}/"))
            holds = cost.megabytes < 100 and cost.cpu <= 12 * costs[0].cpu
            print(
                f"{size:>9} states  {cost.cpu:5.2f} s  {cost.megabytes:4.0f} MB{verdict('inventory', holds)}"
            )


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    one_state = beside_terraform, growth, set_values, large_steps, long_values, long_document
    for part in (
        *one_state,
        encryption,
        proof,
        rename,
        fleet_memory,
        log,
        fleet,
        inventory,
        nightly,
    ):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                # Terraform is measured as its users run it.
                env = sealed_environment(Path(scratch, "home")) | dict.fromkeys(QUICKER_TERRAFORM)
                part(Shell(Path(scratch), env))
    sys.exit(bool(missed))
