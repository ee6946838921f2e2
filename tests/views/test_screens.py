"""What a terminal of 80 columns shows. To renew a golden file, delete it and run its test."""

import json
import re
from pathlib import Path

from lab.examples import SAMPLE
from lab.screens import COLUMNS, ROWS, Steadier, screen
from lab.states import instance, resource, state

GOLDEN = Path(__file__).with_name("screens")
AWS = 'provider["registry.terraform.io/hashicorp/aws"]'


def assert_shows(name, text):
    assert max(map(len, text.splitlines())) <= COLUMNS, text
    if not (path := GOLDEN / f"{name}.txt").exists():
        path.write_text(text)
        raise AssertionError(f"{path.name} is new: read it, and run the test again")
    assert text == path.read_text()


def after_a_days_work(sk):
    sk.write("envs/production/terraform.tfstate", SAMPLE.read_bytes())
    sk.folder /= "envs/production"
    playbook = sk.playbook(
        "move: {from: module.network, to: module.platform_network}",
        "rekey: {address: aws_iam_user.team, key: '{{ attributes.name }}'}",
        name="2026-03-01-platform-network.yaml",
    )
    for command in (
        "backup --tag before-the-refactor",
        f"apply {playbook}",
        "replace-provider hashicorp/github integrations/github",
        "rm module.db",
    ):
        screen(sk, f"statekit {command}")


def test_renaming_a_module_of_500_instances_fits_on_one_screen(sk):
    members = [
        resource(f"module.network.{inner}aws_subnet.tier_{n}", *range(10), provider=AWS)
        for inner in ("", 'module.zone["a"].')
        for n in range(25)
    ]
    sk.write("terraform.tfstate", state(*members, resource("aws_vpc.main", provider=AWS)))
    shown = screen(sk, "statekit mv module.network module.platform_network")
    assert len(shown.splitlines()) < ROWS
    assert_shows("module-rename", Steadier(sk).steady(shown))


def test_a_plan_with_every_kind_of_change(sk):
    sk.write("terraform.tfstate", SAMPLE.read_bytes())
    playbook = sk.playbook(
        "remove: {address: module.db.random_password.admin}",
        "untaint: {address: 'aws_instance.web[1]'}",
        "replace_provider: {from: hashicorp/github, to: integrations/github}",
        "move: {from: aws_s3_bucket.logs, to: module.logs.aws_s3_bucket.this}",
        "rekey: {address: module.network.aws_subnet.private, keys: [a, b, c]}",
    )
    shown = screen(sk, f"statekit apply {playbook}", answer="no", code=1)
    assert_shows("mixed-plan", shown)


def test_history_and_snapshots(sk):
    after_a_days_work(sk)
    steadier = Steadier(sk)
    assert_shows("history", steadier.steady(screen(sk, "statekit history")))
    assert_shows("snapshots", steadier.steady(screen(sk, "statekit snapshots list")))
    whole = screen(sk, "statekit history --verbose").splitlines()
    assert len(whole) == 6 and re.search("TIME.*WHO.*PLAYBOOKS.*TAGS", whole[1])


def test_log(sk):
    after_a_days_work(sk)
    shown = screen(sk, "statekit log") + screen(sk, "statekit log module.db")
    assert_shows("log", Steadier(sk).steady(shown))


def test_versions(sk, bucket):
    place = bucket.place("envs/production/network.tfstate")
    for serial in (40, 41, 42):
        place.put(state(resource("t.a"), serial=serial))
    shown = screen(sk, f"statekit versions '{place.location}'").replace(bucket.name, "acme-state")
    for number, version in enumerate(sk.one("versions", place.location)["versions"]):
        assert version["version"] in shown
        shown = shown.replace(version["version"], str(number) * len(version["version"]))
    assert_shows("versions", Steadier(sk).steady(shown))


def test_doctor(sk):
    hosts = (instance(f"worker-{n:02}", status="tainted") for n in range(14))
    twins = (resource(f"aws_vpc.{n}", instance(None, {"id": "vpc-0a1b2c3d"})) for n in "ab")
    cluster = resource("module.platform.module.cluster.aws_instance.node", *hosts, provider=AWS)
    sk.write("terraform.tfstate", state(cluster, *twins))
    assert_shows("doctor", screen(sk, "statekit doctor"))


def test_a_long_location_stands_above_the_question(sk):
    location = f"{'a-rather-long-folder/' * 2}terraform.tfstate"
    sk.write(location, state(resource("t.a")))
    shown = screen(sk, f"statekit rm t.a -s {location}", answer="no", code=1)
    assert f"\n{location}: 1 to remove.\nGo ahead? Only `yes` is accepted: no\n" in shown


def test_a_command_in_advice_is_never_broken(sk):
    key = 'a "key of many" short words that is far too long for what is left of the line'
    sk.write("terraform.tfstate", state(resource("t.a", instance(key, status="tainted"))))
    assert f"`statekit untaint 't.a[{json.dumps(key)}]'`" in screen(sk, "statekit doctor")


def test_the_way_back_is_one_line_and_pruning_says_what_it_deletes(sk):
    address, folder = "module.db.aws_db_instance.main", "envs/production"
    sk.write(f"{folder}/terraform.tfstate", SAMPLE.read_bytes())
    sk("backup", folder)
    sk("rm", address, "-s", folder, "--yes")
    shown = screen(sk, f"statekit log {address} -s {folder}")
    assert f"statekit restore {address} --from @40 --state {folder}\n" in shown
    shown = screen(sk, "statekit snapshots prune --keep-last 1", answer="no", code=1)
    assert "1 snapshot to delete." in " ".join(shown.split())


def test_columns_sets_the_width_without_a_terminal(sk):
    assert max(map(len, sk("playbooks").stdout.splitlines())) > COLUMNS
    assert max(map(len, sk("playbooks", env={"COLUMNS": 60}).stdout.splitlines())) <= 60
