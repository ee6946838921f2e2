"""With no flag, a real plan refuses a run that does harm, and lets ordinary work pass."""

import json

import boto3
import pytest

import statekit
from lab import programs
from lab.findings import edit_state, refusal, with_code
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
NAMES = 'locals {\n names = ["api", "web"]\n}\n'
COUNTED, KEYED = "count = 2", "for_each = toset(local.names)"


def block(name, body="", kind="terraform_data"):
    return f'resource "{kind}" "{name}" {{\n{body}\n}}\n'


def named(name, value=None):
    """An object that is replaced if it is given another one's address."""
    return block(name, f'triggers_replace = "{value or name}"')


def siblings(repetition, argument="triggers_replace", names="x", more=""):
    key = "local.names[count.index]" if repetition == COUNTED else "each.key"
    return NAMES + "".join(
        block(n, f'{repetition}\n{argument} = "{n}-${{{key}}}{more}"') for n in names
    )


def passwords(repetition, output):
    key = "index(local.names, n)" if repetition == COUNTED else "n"
    results = f"{{ for n in local.names : n => random_password.p[{key}].result }}"
    text = block("p", f"{repetition}\nlength = 16", "random_password")
    return f"{NAMES}{text}locals {{\n results = {results}\n}}\n{output}"


def secret_output(name, value):
    return f'output "{name}" {{\n value = {value}\n sensitive = true\n}}\n'


@pytest.fixture
def changed(sk):
    """Applies the first code, and then puts the second in its place."""
    sk.env["PATH"] = f"{programs.binary('1.15').parent}:{sk.env['PATH']}"

    def make(old, new, folder="."):
        tf = Terraform(sk, "1.15", folder).write(old)
        needs_init = any(word in old + new for word in ("random_", "module ", "null_resource"))
        return (tf.init() if needs_init else tf).apply().write(new)

    return make


def mv(source, target, *more):
    return "mv", f"terraform_data.{source}", f"terraform_data.{target}", "--yes", *more


def rekey(name, keys="[api, web]", kind="terraform_data", more=""):
    return f"rekey: {{address: {kind}.{name}, keys: {keys}{more}}}"


def test_a_typo_in_the_target_is_refused_and_the_right_move_is_verified(sk, changed):
    tf = changed(named("db"), named("database", "db"))
    codes, text = refusal(sk, *mv("db", "databse"))
    assert codes == {"plan-does-harm"}
    assert "create the same object as terraform_data.database" in text and "--no-verify" in text
    assert refusal(sk, *mv("db", "databse", "-s", "terraform.tfstate"))[0] == codes
    result = sk.json(*mv("db", "database"))
    assert (result["verdict"], result["states"][0]["changes_left"]) == ("verified", 0)
    assert tf.plan() == 0


@pytest.mark.parametrize("argument", ["triggers_replace", "input"])
@pytest.mark.parametrize("more", ["", "-v2"], ids=["same code", "new values too"])
def test_swapped_keys_are_refused_whether_they_replace_or_update(sk, changed, argument, more):
    changed(siblings(COUNTED, argument), siblings(KEYED, argument, more=more))
    codes, _ = refusal(sk, "apply", sk.playbook(rekey("x", "[web, api]")), "--yes")
    assert codes and codes <= {"plan-does-harm", "values-change-places"}


def test_a_typo_in_the_source_of_a_merge_names_the_module_that_was_meant(sk, changed):
    def calls(*names):
        return "".join(f'module "{name}" {{\n source = "./{name}"\n}}\n' for name in names)

    sk.write("db/main.tf", named("db"))
    sk.write("app/main.tf", named("app"))
    changed(calls("app", "db"), calls("app")).write(named("app") + named("db"), "app/main.tf")
    playbook = sk.playbook("move: {from: module.dbb, to: module.app}")
    for flags in ((), ("--verify", "--verify-scope", "touched"), ("--no-verify",)):
        codes, text = refusal(sk, "apply", playbook, "--yes", *flags)
        assert "no-match" in codes and "Did you mean module.db" in text
    right = sk.playbook("move: {from: module.db, to: module.app}", name="right.yaml")
    sk("apply", right, "--yes")
    (sk.folder / "terraform.tfstate.backup").unlink(missing_ok=True)
    done = sk("apply", right, "--yes", "--store", "another")
    assert "a real plan finds no missed move" in done.stdout


@pytest.mark.parametrize("flags", [(), ("--verify-scope", "touched")])
def test_a_missed_move_refuses_a_playbook_unless_the_creation_is_allowed(sk, changed, flags):
    alike = block("z", "REPETITION")  # No argument tells its instances apart.
    old, new = (siblings(r, names="xy") + alike.replace("REPETITION", r) for r in (COUNTED, KEYED))
    changed(old, new)
    for steps in ([rekey("x"), rekey("y")], [rekey("x"), rekey("z")]):
        assert refusal(sk, "plan", sk.playbook(*steps), *flags)[0] == {"missed-move"}
    typo = sk.playbook(rekey("nothing", more=", optional: true"))
    assert refusal(sk, "plan", typo, *flags)[0] == {"missed-move"}
    waiver = "verify:\n  allow: [{address: terraform_data.z, action: create}]\n"
    waived = sk.playbook(rekey("x"), rekey("y"), rest=waiver)
    report = sk("plan", waived, "--format", "markdown", *flags).stdout
    assert report.startswith(
        "### statekit plan: no harm, with 4 changes left for Terraform, including 2 destructions"
    )


def test_a_report_with_nothing_to_write_does_not_say_no_changes_above_a_destruction(sk, changed):
    changed(named("a") + named("b"), named("a"))
    playbook = sk.playbook("remove: {address: terraform_data.other, optional: true}")
    for form in ("text", "markdown"):
        said = sk("plan", playbook, "--format", form).stdout
        assert "No changes" not in said and "including 1 destruction" in said


def test_a_renamed_password_is_a_missed_move_only_if_its_user_shows_it(sk, changed):
    def code(name, user):
        text = block(name, "length = 16", "random_password")
        return text + block("user", f"input = random_password.{name}.result") * user

    tf = changed(code("old", 1) + named("a"), code("new", 1) + named("b", "a"))
    playbook = sk.playbook("move: {from: terraform_data.a, to: terraform_data.b}")
    assert refusal(sk, "plan", playbook)[0] == {"missed-move"}
    tf.write(code("unrelated", 0) + named("b", "a"))
    assert sk.json("plan", playbook)["verdict"] == "no-harm"


@pytest.mark.parametrize(
    "user",
    [
        secret_output("all", "local.results"),
        secret_output("url", '"pg://app:${local.results.web}@db"'),
        block("db", "input = local.results.web"),
    ],
    ids=["a map", "inside a text", "an update elsewhere"],
)
def test_passwords_that_change_places_are_refused_even_with_sync_outputs(sk, changed, user):
    changed(passwords(COUNTED, user), passwords(KEYED, user))
    secret = json.loads((sk.folder / "terraform.tfstate").read_bytes())["resources"][0]
    swap = rekey("p", "[web, api]", "random_password")
    for steps, flags in (([swap], ("--verify",)), ([swap, "sync_outputs: {}"], ())):
        codes, text = refusal(sk, "apply", sk.playbook(*steps), "--yes", *flags)
        assert codes <= {"values-change-places", "plan-not-clean"} and "sync_outputs" not in text
        assert all(each["attributes"]["result"] not in text for each in secret["instances"])
    assert sk.json("plan", sk.playbook(rekey("p", kind="random_password")))["verdict"] == "verified"


def test_closing_a_gap_moves_the_elements_of_an_output_and_passes(sk, changed):
    code = 'locals {\n names = %s\n}\noutput "ids" {\n value = terraform_data.x[*].id\n}\n'
    code += block("x", "count = length(local.names)\ntriggers_replace = local.names[count.index]")
    changed(code % '["a", "b", "c"]', code % '["b", "c"]')
    steps = (
        "remove: {address: 'terraform_data.x[0]'}",
        rekey("x", "{1: 0, 2: 1}", more=", as: count"),
    )
    sk("backup")
    assert sk.one("apply", sk.playbook(*steps), "--yes")["changes_left"] == 1


def test_an_import_block_that_would_undo_the_run_is_refused(sk, changed):
    importing = 'import {\n to = terraform_data.x\n id = "x"\n}\n'
    changed(block("x") + importing, block("x") + importing, "old")
    Terraform(sk, "1.15", "new").write(block("x"))
    away = mv("x", "x", "-s", "old", "--into", "new", "--create")
    for command in (away, ("rm", "terraform_data.x", "-s", "old", "--yes")):
        for flags in ((), ("--verify",)):
            assert refusal(sk, *command, *flags)[0] == {"plan-imports"}
    assert refusal(sk, *away, env={"STATEKIT_VERIFY": "code"})[0] == {"plan-imports"}


def test_a_move_that_a_moved_block_takes_back_is_refused(sk, changed):
    moved = "moved {\n from = terraform_data.%s\n to = terraform_data.%s\n}\n"
    tf = changed(block("new") + block("a"), block("new") + block("a") + moved % ("old", "new"))
    for flags in ((), ("--verify",)):
        assert refusal(sk, *mv("new", "old", *flags))[0] == {"plan-moves"}
    tf.write(block("newer") + block("b") + moved % ("new", "newer"))
    assert refusal(sk, *mv("a", "b", "--verify"))[0] == {"plan-moves"}
    assert sk.json(*mv("a", "b"))["verdict"] == "no-harm"


def test_the_destination_is_planned_or_a_required_plan_is_refused(sk, changed):
    changed(named("db") + named("cache"), "", "old")
    changed(named("own"), named("own") + named("db") + named("cache"), "new")
    into = "-s", "old", "--into", "new/terraform.tfstate"
    for flags in ((), ("--verify",)):
        assert "destroy terraform_data.bd" in refusal(sk, *mv("db", "bd", *into, *flags))[1]
    elsewhere = mv("db", "db", "-s", "old", "--into", "far.tfstate", "--create")
    assert refusal(sk, *elsewhere, "--verify")[0] == {"plan-failed"}
    assert sk.json(*elsewhere, "--dry-run")["verdict"] == "not-verified"
    half = sk.playbook("move: {from: terraform_data.db, to: terraform_data.db, into: new}")
    codes, text = refusal(sk, "plan", half, "-s", "old")
    assert codes == {"missed-move"} and "terraform_data.cache (in new/" in text


def test_verify_plans_a_state_whose_playbook_was_applied_earlier(sk, changed):
    tf = changed(named("a"), named("b", "a"))
    playbook = sk.playbook("move: {from: terraform_data.a, to: terraform_data.b}")
    sk("apply", playbook, "--yes")
    tf.write(named("b", "another value"))
    assert refusal(sk, "apply", playbook, "--yes", "--verify")[0] == {"plan-not-clean"}
    touched = sk.json("apply", playbook, "--yes", "--verify-scope", "touched")
    assert touched["verdict"] == "no-harm" and with_code(touched, "destruction-left")
    assert sk.json("apply", playbook, "--yes")["verdict"] == "not-verified"


def test_a_taint_that_this_run_causes_is_not_blamed_on_the_next_apply(sk, changed):
    changed(named("a"), named("a"))
    result = sk.json("apply", sk.playbook("taint: {address: terraform_data.a}"), "--yes")
    (left,) = with_code(result, "destruction-left")
    assert "this run taints it" in left["message"] and "anyway" not in str(left)
    sk("pull", "-o", "tainted.json")
    sk("untaint", "terraform_data.a", "--yes")
    restore = "restore", "terraform_data.a", "--from", "tainted.json", "--yes"
    for flags in ((), ("--verify",)):
        text = refusal(sk, *restore, *flags)[1]
        assert "this run" in text and "causes" in text and "anyway" not in text
    sk(*restore, "--no-verify")


def test_several_moves_pass_one_by_one_and_a_wrong_one_among_them_does_not(sk, changed):
    def code(repetition):
        key = "count.index" if repetition == COUNTED else "each.key"
        needs = f"triggers_replace = [terraform_data.x[{key}].id, terraform_data.x[{key}].triggers_replace]"
        return siblings(repetition) + block("user", f"{repetition}\n{needs}")

    tf = changed(code(COUNTED), code(KEYED))
    refusal(sk, *mv("user[0]", "user[web]"))
    first = sk.json(*mv("user[0]", "user[api]"))
    listed = {name for found in with_code(first, "still-to-do") for name in found["addresses"]}
    assert {"terraform_data.x[0]", 'terraform_data.user["api"]'} <= listed
    for source, target in (("x[1]", "x[web]"), ("x[0]", "x[api]")):
        assert sk.json(*mv(source, target))["verdict"] == "no-harm"
    assert sk.json(*mv("user[1]", "user[web]"))["verdict"] == "verified"
    assert tf.plan() == 0


def test_an_object_may_move_before_the_lookalikes_that_it_uses(sk, changed):
    def code(first, second, user):
        needs = f"triggers_replace = [terraform_data.{first}.id, terraform_data.{second}.id]"
        return block(first) + block(second) + block(user, needs)

    changed(code("a", "b", "user"), code("c", "d", "client"))
    assert with_code(sk.json(*mv("user", "client")), "still-to-do")


def test_rm_passes_unless_it_makes_terraform_replace_something_else(sk, changed):
    code = block("a") + block("b") + block("user", "triggers_replace = terraform_data.b.id")
    changed(code, code)
    codes, text = refusal(sk, "rm", "terraform_data.b", "--yes")
    assert codes == {"plan-does-harm"} and "replace terraform_data.user" in text
    refusal(sk, "rm", "terraform_data.a", "--yes", "--verify-scope", "touched")
    assert sk.one("rm", "terraform_data.a", "--yes")["changes_left"] == 1


def test_what_the_code_changes_anyway_is_listed_and_only_verify_refuses_it(sk, changed):
    output = 'output "o" {\n value = "%s"\n}\n'
    old = block("a", 'input = "old"') + named("replaced", "1") + named("gone") + output % "old"
    new = block("b", 'input = "old"') + named("replaced", "2") + block("feature") + output % "new"
    tf = changed(old, new.replace('input = "old"', 'input = "new"').replace('"gone"', '"x"'))
    tf.write(named("gone"), "kept.tf")
    result = sk.json(*mv("a", "b", "--dry-run"))
    assert (result["verdict"], result["states"][0]["changes_left"]) == ("no-harm", 4)
    tf.write(block("b", 'input = "new"') + named("replaced", "1") + output % "new")
    assert refusal(sk, *mv("a", "b", "--verify"))[0] == {"plan-not-clean"}
    allow = "--verify", "--verify-allow", "terraform_data.b"
    assert "output.o" in refusal(sk, *mv("a", "b", *allow))[1]
    assert sk.json(*mv("a", "b", *allow, "--verify-allow", "output.o"))["verdict"] == "no-harm"


def test_drift_at_a_moved_object_is_listed(sk, changed, empty_aws):
    def users(repetition):
        name = "local.names[count.index]" if repetition == COUNTED else "each.key"
        body = f'{repetition}\nname = {name}\ntags = {{ team = "ops" }}'
        settings = "".join(
            f"skip_{what} = true\n"
            for what in ("credentials_validation", "requesting_account_id", "metadata_api_check")
        )
        urls = "".join(f'{service} = "{empty_aws}"\n' for service in ("ec2", "iam", "sts"))
        endpoints = f"endpoints {{\n{urls}}}\n"
        return f'provider "aws" {{\n{settings}{endpoints}}}\n{NAMES}' + block(
            "u", body, "aws_iam_user"
        )

    Terraform(sk, "1.15", providers="old").write(users(COUNTED)).init().apply().write(users(KEYED))
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    iam = boto3.client("iam", "us-east-1", endpoint_url=empty_aws, **keys)
    iam.tag_user(UserName="api", Tags=[{"Key": "team", "Value": "by hand"}])
    refusal(sk, "plan", sk.playbook(rekey("u", "[web, api]", "aws_iam_user")))
    iam.delete_user(UserName="web")
    result = sk.json("plan", sk.playbook(rekey("u", kind="aws_iam_user")))
    assert (result["verdict"], result["states"][0]["changes_left"]) == ("no-harm", 2)


def test_a_value_that_a_step_sets_against_the_code_is_refused(sk, changed):
    changed(block("a", 'input = "right"'), block("a", 'input = "right"'))
    playbook = sk.playbook("set: {address: terraform_data.a, attributes: {input.value: wrong}}")
    assert refusal(sk, "apply", playbook, "--yes")[0] == {"plan-does-harm"}


def test_a_plan_that_fails_refuses_with_the_cause_and_the_level_can_be_chosen(sk, changed):
    changed(named("a"), named("b", "a") + 'variable "region" {}\n')
    codes, text = refusal(sk, *mv("a", "b"))
    assert codes == {"plan-failed"} and '"region" is not set' in text and "--no-verify" in text

    def verdict(level, *flags):
        return sk.json(*mv("a", "b", "--dry-run", *flags), env={"STATEKIT_VERIFY": level})[
            "verdict"
        ]

    assert verdict("none") == verdict("all", "--no-verify") == "not-verified"
    assert verdict("code") == "code-only"
    assert verdict("none", "--verify", "--tf-arg=-var=region=x") == "verified"
    assert "STATEKIT_VERIFY is 'nome'" in sk.refuses(*mv("a", "b"), env={"STATEKIT_VERIFY": "nome"})
    assert "does not go with" in sk.refuses(*mv("a", "b", "--verify", "--no-verify"))
    in_ci = {"TF_CLI_ARGS_plan": "-out tfplan -var region=x"}
    assert sk.json(*mv("a", "b", "--dry-run"), env=in_ci)["verdict"] == "verified"


def test_the_python_functions_have_the_same_default(sk, changed, monkeypatch):
    changed(named("a"), named("b", "a"))
    monkeypatch.setenv("PATH", sk.env["PATH"])
    typo = sk.playbook("move: {from: terraform_data.a, to: terraform_data.c}")
    with pytest.raises(statekit.StatekitError, match=r"destroy terraform_data\.c"):
        statekit.apply(typo)
    assert statekit.plan(typo, verify=False).verdict == "not-verified"
    right = sk.playbook("move: {from: terraform_data.a, to: terraform_data.b}")
    assert statekit.plan(right, verify="code").verdict == "code-only"
    assert statekit.apply(right).verdict == "verified"


def test_a_repair_runs_no_plan_and_says_so(sk, changed):
    changed(named("a"), "this is not HCL")
    edit_state(
        sk.folder / "terraform.tfstate",
        lambda d: d["resources"][0]["instances"][0].update(status="tainted"),
    )
    assert sk.json("untaint", "terraform_data.a", "--yes")["verdict"] == "not-verified"
    assert sk.json("rollback", "--yes")["verdict"] == "not-verified"
    refusal(sk, *mv("a", "b"))


def test_a_folder_that_is_not_initialised_is_held_to_its_code_and_a_stale_one_is_refused(
    sk, changed
):
    tf = changed(block("a", kind="null_resource"), block("b", kind="null_resource"))
    move = "mv", "null_resource.a", "null_resource.b", "--dry-run"
    (tf.path / ".terraform").rename(tf.path / "away")
    assert sk.json(*move)["verdict"] == "code-only"
    (tf.path / "away").rename(tf.path / ".terraform")
    codes, text = refusal(sk, "replace-provider", "hashicorp/null", "hashicorp/nul", "--yes")
    assert codes == {"plan-failed"} and "hashicorp/nul" in text
    tf.write(block("new", kind="absent_thing"), "new.tf")
    assert refusal(sk, *move)[0] == {"plan-failed"}


def test_a_variable_that_chooses_a_module_reaches_every_command(sk):
    sk.write("m/main.tf", block("a", kind="null_resource"))
    code = 'variable "from" {\n const = true\n}\nmodule "%s" {\n source = var.from\n}\n'
    tf = Terraform(sk, "1.15").write(code % "old").init("-var=from=./m").apply("-var=from=./m")
    tf.write(code % "new")
    flags = "--binary", tf.binary, "--tf-arg=-var=from=./m", "--verify-out", "plan.txt"
    steps = (
        "move: {from: module.old, to: module.new}",
        "set: {address: module.new.null_resource.a, fields: {schema_version: 1}}",
    )
    assert "goes up to 0" in refusal(sk, "plan", sk.playbook(*steps), *flags)[1]
    assert sk.json("plan", sk.playbook(steps[0]), *flags)["verdict"] == "verified"


def test_the_program_that_initialised_the_folder_is_run(sk, changed):
    sk.env["PATH"] += f":{programs.binary('tofu').parent}"
    Terraform(sk, "tofu").write(block("a", kind="null_resource")).init().apply().write(
        block("b", kind="null_resource")
    )
    assert (
        sk.json("mv", "null_resource.a", "null_resource.b", "--yes", "--verify")["verdict"]
        == "verified"
    )


def test_plan_and_a_dry_run_try_the_imports(sk, changed):
    code = block("n", "min = 1\nmax = 9", "random_integer")
    changed(block("a", "length = 2", "random_pet"), block("a", "length = 2", "random_pet") + code)
    wrong = sk.playbook("import: {to: random_integer.n, id: nonsense}")
    for command in (("plan", wrong), ("apply", wrong, "--dry-run"), ("plan", wrong, "--no-verify")):
        assert "import of random_integer.n failed" in refusal(sk, *command)[1]
    (change,) = sk.one("plan", sk.playbook("import: {to: random_integer.n, id: '5,1,9'}"))[
        "changes"
    ]
    assert "pending" not in change


def hashed(key):
    return f"sha256(terraform_data.p[{key}].id)"


def test_swapped_keys_are_refused_though_their_users_hash_the_value(sk, changed):
    def code(repetition, api, web):
        first = block("a", f"triggers_replace = {hashed(api)}")
        return NAMES + block("p", repetition) + first + block("w", f"input = {hashed(web)}")

    tf = changed(code(COUNTED, 0, 1), code(KEYED, '"api"', '"web"'))
    codes, text = refusal(sk, "apply", sk.playbook(rekey("p", "[web, api]")), "--yes")
    assert codes == {"values-change-places"}
    assert "replace terraform_data.a" in text and "update terraform_data.w" in text
    sk("apply", sk.playbook(rekey("p")), "--yes")
    assert tf.plan() == 0


def test_sync_outputs_does_not_hide_swapped_keys_behind_a_hash(sk, changed):
    def code(repetition, key):
        return f'{NAMES}{block("p", repetition)}output "o" {{ value = {hashed(key)} }}\n'

    changed(code(COUNTED, 0), code(KEYED, '"api"'))
    swapped = sk.playbook(rekey("p", "[web, api]"), "sync_outputs: {}")
    assert refusal(sk, "apply", swapped, "--yes", "--verify")[0] == {"values-change-places"}


def test_a_change_of_the_code_around_a_moved_objects_value_passes(sk, changed):
    def code(repetition, key, version):
        user = block("u", f'triggers_replace = "{version}-${{terraform_data.p[{key}].id}}"')
        return NAMES + block("p", repetition) + user

    changed(code(COUNTED, 0, "v1"), code(KEYED, '"api"', "v2"))
    assert sk.json("apply", sk.playbook(rekey("p")), "--yes")["verdict"] == "no-harm"


def test_a_target_that_only_the_objects_user_shows_to_be_wrong_is_refused(sk, changed):
    def code(name):
        return block(name) + block("bucket", f"triggers_replace = terraform_data.{name}.id")

    changed(code("a"), code("suffix") + block("extra"))
    codes, text = refusal(sk, *mv("a", "extra"))
    assert codes == {"plan-does-harm"} and "went to terraform_data.suffix" in text
    assert sk.one(*mv("a", "suffix"))["changes_left"] == 1


def test_a_target_that_fits_worse_than_another_new_address_is_refused(sk, changed):
    def thing(name, role, size, version):
        return block(name, f'input = {{ role = "{role}", size = "{size}", v = {version} }}')

    new = thing("database", "db", "big", 2) + thing("cache", "cache", "small", 2)
    changed(thing("db", "db", "big", 1), new)
    assert "fits terraform_data.database better" in refusal(sk, *mv("db", "cache"))[1]
    assert sk.json(*mv("db", "database"))["verdict"] == "no-harm"


def test_a_swap_is_found_among_hundreds_of_updates(sk, changed):
    def many(name, version):
        values = ", ".join(f'{each} = "{each}${{count.index}}"' for each in "xyz")
        return block(name, f"count = 210\ninput = {{ {values}, v = {version} }}")

    def few(repetition, key):
        return NAMES + block("s", f"{repetition}\ninput = {{ name = {key} }}")

    changed(
        many("a", 1) + few(COUNTED, "local.names[count.index]"),
        many("b", 2) + few(KEYED, "each.key"),
    )
    book = sk.playbook(
        "move: {from: terraform_data.a, to: terraform_data.b}", rekey("s", "[web, api]")
    )
    text = refusal(sk, "plan", book)[1]
    assert 's["web"]' in text and "terraform_data.b[" not in text


def test_passwords_that_an_earlier_mv_swapped_are_named_when_their_user_moves(sk, changed):
    def code(repetition, key):
        user = f"{repetition}\ninput = {{ password = random_password.p[{key}].result }}"
        secret = block("p", f"{repetition}\nlength = 16", "random_password")
        return NAMES + secret + block("db", user)

    changed(code(COUNTED, "count.index"), code(KEYED, "each.key"))
    for old, new in ((0, "web"), (1, "api")):
        sk("mv", f"random_password.p[{old}]", f"random_password.p[{new}]", "--yes", "--no-verify")
    assert refusal(sk, *mv("db[0]", "db[api]"))[0] == {"values-change-places"}


def test_an_object_that_every_plan_replaces_may_move_but_no_other_takes_its_address(sk, changed):
    always = "triggers_replace = timestamp()"
    changed(block("deploy", always) + named("db"), block("release", always) + named("data", "db"))
    both = "move: {pairs: {terraform_data.deploy: terraform_data.%s, terraform_data.db: terraform_data.%s}}"
    assert refusal(sk, "plan", sk.playbook(both % ("data", "release")))[0] == {"plan-does-harm"}
    assert "plan-does-harm" in refusal(sk, *mv("db", "release"))[0]
    assert (
        "as every plan does" in sk("apply", sk.playbook(both % ("release", "data")), "--yes").text
    )


@pytest.mark.parametrize("wrong", [["hashicorp/null"], ["hashicorp/random", "--alias", "west"]])
def test_a_provider_that_the_code_does_not_give_a_resource_is_refused(sk, changed, wrong):
    code = block("k", "byte_length = 4", "random_id") + block("n", kind="null_resource")
    changed(code, code)
    assert refusal(sk, "replace-provider", "hashicorp/random", *wrong, "--yes")[0] == {
        "not-declared"
    }


def test_a_module_may_be_renamed_before_init_though_it_uses_its_own_path(sk, changed):
    sk.write("modules/m/main.tf", named("zip", "${path.module}/code.zip"))
    call = 'module "%s" { source = "../modules/m" }\n'
    changed(call % "old", call % "new", "app")
    assert sk.json("mv", "module.old", "module.new", "-s", "app", "--yes")["verdict"] == "verified"


def test_an_init_that_fails_for_a_fault_of_the_code_is_a_refusal(sk, changed):
    changed(named("a"), named("b", "a") + 'terraform {\n required_version = "~> 1.5.0"\n}\n')
    codes, text = refusal(sk, *mv("a", "b"))
    assert codes == {"plan-failed"} and "Unsupported Terraform Core version" in text


def test_a_saved_plan_is_proved_again_in_the_folder_that_was_given(sk, changed):
    tf = changed(named("a"), named("b", "a"), "code")
    (tf.path / "terraform.tfstate").rename(sk.folder / "s.tfstate")
    book = sk.playbook("move: {from: terraform_data.a, to: terraform_data.b}")
    sk("plan", book, "-s", "s.tfstate", "--dir", "code", "--out", "saved")
    tf.write(named("c", "a"))
    assert refusal(sk, "apply", "--plan", "saved", "--yes")[0] == {"plan-does-harm"}
