"""In each layout, statekit reads and writes the state that the binary does."""

import json
import shutil

import pytest

from lab import programs
from lab.faults import Proxy
from lab.layouts import CODE, INCLUDE, Layout, extra_arguments, marked_state, to_hcl
from lab.states import ids

pytestmark = pytest.mark.slow
EMPTY_BLOCK = 'terraform {\n backend "s3" {}\n}\n'
USE_STATE = ["init", "plan", "apply", "state"]
BLUE = "env:/blue/right"
LAYOUTS = {}


def layout(expected="right"):
    def register(build):
        LAYOUTS[build.__name__] = build, expected
        return build

    return register


@pytest.fixture
def at(sk, bucket):
    return Layout(sk, bucket)


@layout(BLUE)
def a_selected_workspace(at):
    at.write("main.tf", at.block()).init().select("blue")


@layout("spaces/blue/right")
def a_variable_that_overrules_the_selection(at):
    at.write("main.tf", at.block(workspace_key_prefix="spaces")).init().export(TF_WORKSPACE="blue")


@layout(BLUE)
def a_key_that_needs_cleaning(at):
    at.write("main.tf", at.block("./right")).init().export(TF_WORKSPACE="blue")


@layout()
def partial_configuration(at):
    at.write("main.tf", EMPTY_BLOCK).write("prod.hcl", to_hcl(at.settings())[1:-1])
    at.init("-backend-config=prod.hcl")


@layout()
def a_placeholder_in_the_block(at):
    more = {"max_retries": 2, "encrypt": "false", "shared_config_files": ["é", "b"]}
    at.write("main.tf", at.block("placeholder", **more)).init("-backend-config=key=right")


@layout()
def a_placeholder_under_opentofu(at):
    at.use_tofu().write("main.tf", at.block("wrong", lock_tags={"b": "1", "a": "2"}))
    at.init("-backend-config=key=right")


@layout()
def an_override_file(at):
    at.write("main.tf", at.block("wrong")).write("a_override.tf", at.block()).init()


@layout()
def a_json_file(at):
    settings = {"//": "A comment.", **at.settings("wrong")}
    at.write("main.tf.json", json.dumps({"terraform": {"backend": {"s3": settings}}}))
    at.init("-backend-config=key=right")


@layout()
def a_tofu_file_under_terraform(at):
    at.write("backend.tf", at.block()).write("backend.tofu", at.block("wrong")).init()


@layout()
def a_tofu_file_under_opentofu(at):
    at.use_tofu().write("backend.tf", at.block("wrong")).write("backend.tofu", at.block()).init()


@layout("local")
def a_tofu_file_beside_terraforms_local_state(at):
    at.write("main.tf", CODE).write("backend.tofu", at.block("wrong"))
    at.write("terraform.tfstate", marked_state("local")).init()


@layout()
def a_variable_in_opentofus_block(at):
    block = at.block("KEY").replace('"KEY"', "var.key") + 'variable "key" {}\n'
    at.use_tofu().write("main.tf", block).export(TF_VAR_key="right").init()


@layout(BLUE)
def another_data_folder(at):
    at.write("main.tf", at.block(None)).init("-backend-config=key=wrong")
    at.export(TF_DATA_DIR="../data").init("-backend-config=key=right").select("blue")


@layout("local")
def a_local_workspace_in_its_own_folder(at):
    at.write("main.tf", 'terraform {\n backend "local" {\n workspace_dir = "all"\n }\n}\n')
    at.write("all/blue/terraform.tfstate", marked_state("local")).init().select("blue")


@layout()
def a_fresh_unit_with_an_include(at):
    at.folder = "live/right"
    at.write("../root.hcl", at.remote_state("${path_relative_to_include()}")).unit(INCLUDE)


@layout(BLUE)
def a_unit_with_a_selected_workspace(at):
    at.write("../modules/app/main.tf", CODE)
    at.unit(at.remote_state() + 'terraform {\n source = "../modules//app"\n}\n').select("blue")


@layout()
def a_unit_whose_selection_belongs_to_an_earlier_source(at):
    at.write("../old/main.tf", CODE).unit(
        at.remote_state() + 'terraform {\n source = "../old"\n}\n'
    )
    at.select("blue").unit(at.remote_state())


@layout(BLUE)
def a_unit_with_its_own_download_folder(at):
    at.unit(at.remote_state() + 'download_dir = "${get_terragrunt_dir()}/../cache"\n').select(
        "blue"
    )


@layout(BLUE)
def a_fresh_unit_with_a_workspace_in_extra_arguments(at):
    extra = extra_arguments("w", USE_STATE, 'env_vars = { TF_WORKSPACE = "blue" }')
    at.unit(f"{at.remote_state()}terraform {{\n{extra}}}\n").export(TF_WORKSPACE="green")


@layout(BLUE)
def a_fresh_unit_whose_hook_selects_a_workspace(at):
    hook = 'commands = ["plan", "state"]\nexecute = ["terraform", "workspace", "select", "blue"]'
    at.unit(f'{at.remote_state()}terraform {{\nbefore_hook "w" {{\n{hook}\n}}\n}}\n')


@layout()
def a_fresh_unit_with_a_disabled_generate_block(at):
    at.unit(
        at.generate("a_old", "wrong", 'if_exists = "overwrite"\ndisable = true')
        + at.generate("backend", "right")
    )


@layout()
def a_fresh_unit_whose_own_file_is_not_generated_over(at):
    at.write("backend.tf", at.block()).unit(at.generate("backend", "wrong", 'if_exists = "skip"'))


@layout()
def a_fresh_unit_whose_module_names_the_table(at):
    block = f'terraform {{\n backend "s3" {{\n dynamodb_table = "{at.bucket.table}"\n }}\n}}\n'
    at.write("../module/backend.tf", block)
    remote_state = at.remote_state(generate=False, skip_bucket_versioning=True, s3_bucket_tags={})
    at.unit(remote_state + 'terraform {\n source = "../module"\n}\n')


@layout()
def a_unit_whose_key_is_an_argument_of_init(at):
    extra = extra_arguments("k", ["init"], 'arguments = ["-backend-config=key=right"]')
    at.write("backend.tf", at.block("wrong")).unit(f"terraform {{\n{extra}}}\n").init()


@layout()
def a_fresh_unit_whose_hook_brings_the_backend(at):
    hook = 'commands = ["init-from-module"]\nexecute = ["cp", "../backend.tf", "."]'
    at.write("../backend.tf", at.block()).unit(f'terraform {{\nafter_hook "b" {{\n{hook}\n}}\n}}\n')


@layout()
def a_fresh_unit_in_json(at):
    generate = {"path": "backend.tf", "if_exists": "overwrite"}
    remote_state = {"backend": "s3", "generate": generate, "config": at.settings()}
    at.unit(json.dumps({"remote_state": remote_state}), "terragrunt.hcl.json")


@layout()
def a_unit_of_a_stack(at):
    at.folder = "catalog/app"
    at.unit(at.remote_state("${values.key}"))
    stack = (
        'unit "app" {\n source = "../catalog/app"\n path = "app"\n values = { key = "right" }\n}\n'
    )
    at.sk.write("live/terragrunt.stack.hcl", stack)
    at.sk.run(at.binary, "stack", "generate", cwd=at.sk.folder / "live")
    at.folder = "live/.terragrunt-stack/app"


@layout("local")
def a_unit_whose_local_state_is_in_its_cache(at):
    at.unit("").init()
    (copied,) = (at.sk.folder / "app").glob(".terragrunt-cache/*/*/main.tf")
    copied.with_name("terraform.tfstate").write_bytes(marked_state("local"))


@layout("local")
def a_unit_whose_local_state_is_copied_into_its_cache(at):
    at.unit("").write("terraform.tfstate", marked_state("local"))


def with_hook(at, *words):
    hook = f'commands = ["plan", "state"]\nexecute = {json.dumps(words)}'
    return at.unit(f'{at.remote_state()}terraform {{\nbefore_hook "w" {{\n{hook}\n}}\n}}\n')


@layout(BLUE)
def a_unit_whose_hook_last_selected_another_workspace(at):
    with_hook(at, "sh", "-c", "terraform workspace select $STAGE").export(STAGE="green")
    at.run("state", "pull")
    at.export(STAGE="blue")


@layout(BLUE)
def a_fresh_unit_whose_hook_runs_a_script(at):
    with_hook(at.write("select.sh", "terraform workspace select blue\n"), "sh", "select.sh")


@layout(BLUE)
def a_unit_with_the_old_variable_for_its_cache(at):
    at.export(TERRAGRUNT_DOWNLOAD=at.sk.folder / "cache").unit(at.remote_state()).select("blue")


@layout()
def a_fresh_unit_whose_later_arguments_have_the_earlier_name(at):
    blocks = [
        extra_arguments(name, ["init"], f'arguments = ["-backend-config=key={key}"]')
        for name, key in (("z", "wrong"), ("a", "right"))
    ]
    at.write("../root.hcl", f"terraform {{\n{blocks[0]}}}\n").write("backend.tf", at.block(None))
    at.unit(f"{INCLUDE}terraform {{\n{blocks[1]}}}\n")


@layout()
def a_unit_whose_cache_still_has_a_deleted_override(at):
    at.write("backend.tf", at.block()).write("z_override.tf", at.block("wrong")).unit("")
    copying = at.binary, "exec", "--in-download-dir", "--", "true"
    at.sk.run(*copying, cwd=at.sk.folder / "app", env={"TG_TF_PATH": "true"})
    (at.sk.folder / "app/z_override.tf").unlink()


@layout()
def a_fresh_unit_with_credentials_beside_it(at):
    at.write("keys", "[ci]\naws_access_key_id = a\naws_secret_access_key = b\n")
    tags = {'"$${odd"': "x"}
    at.unit(at.remote_state(shared_credentials_files=["keys"], profile="ci", s3_bucket_tags=tags))


@layout("local")
def only_tofu_files_and_a_local_state(at):
    at.use_tofu().write("main.tofu", 'terraform {\n backend "local" {\n path = "s"\n }\n}\n')
    at.write("s", marked_state("local"))
    assert at.sk.addresses("app")
    at.init()


def rename_in_the_code(sk):
    """A layout that has only a backend gets the code."""
    renamed = CODE.replace('"a"', '"b"')
    files = [
        path
        for path in sk.folder.rglob("*.t*")
        if path.suffix in (".tf", ".tofu") and ".terragrunt-cache" not in path.parts
        if CODE.encode() in path.read_bytes()
    ]
    for path in files:
        path.write_bytes(path.read_bytes().replace(CODE.encode(), renamed.encode()))
    if not files:
        is_for_tofu = not any(sk.folder.glob("app/*.tf")) and any(sk.folder.glob("app/*.tofu"))
        sk.write("app/code.tofu" if is_for_tofu else "app/code.tf", renamed)


@pytest.mark.parametrize("level", ["none", pytest.param("default", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", LAYOUTS)
def test_statekit_and_the_binary_use_one_state(sk, at, name, level):
    build, expected = LAYOUTS[name]
    build(at)
    rename_in_the_code(sk)
    sk.env["STATEKIT_VERIFY"] = level
    files = sorted(sk.folder.rglob(".terra*/**/*"))
    ours = json.loads(sk("pull", at.folder).stdout)
    assert sorted(sk.folder.rglob(".terra*/**/*")) == files
    sk("mv", "terraform_data.a", "terraform_data.b", "-s", at.folder, "--yes")
    printed = at.run("state", "pull").stdout
    theirs = printed[printed.index("{") :]  # A hook may print first.
    assert ours["lineage"] == json.loads(theirs)["lineage"] == expected
    assert ours["serial"] + 1 == json.loads(theirs)["serial"]
    assert list(ids(theirs)) == ["terraform_data.b"]


def test_the_modules_table_and_the_units_settings_are_merged(sk, at):
    a_fresh_unit_whose_module_names_the_table(at)
    rename_in_the_code(sk)
    done = sk.json("mv", "terraform_data.a", "terraform_data.b", "-s", "app", "--yes")
    assert done["verdict"] == "verified" and at.bucket.place("right").is_consistent()


def test_a_block_that_changed_since_init_is_refused_with_both_candidates(sk, at):
    at.write("main.tf", at.block("wrong")).init().write("main.tf", at.block())
    said = sk.refuses("pull", "app")
    assert ("key = right" in said, "key = wrong" in said) == (True, True)
    at.write("main.tf", at.block("wrong", region="eu-west-1"))
    assert "`region` differs" in sk.refuses("pull", "app")
    assert "initialization required" in at.run("state", "pull", code=1).text


@pytest.mark.parametrize("generate", [True, False])
def test_a_unit_whose_key_changed_since_init_is_refused_with_both_candidates(sk, at, generate):
    at.write("backend.tf", EMPTY_BLOCK).unit(at.remote_state("wrong", generate)).init()
    said = sk.refuses("pull", at.unit(at.remote_state("right", generate)).folder)
    assert all(part in said for part in ("key = right", "key = wrong", "terragrunt init"))


def test_a_setting_that_was_removed_or_an_endpoint_that_was_added_is_refused(sk, at):
    at.unit(at.remote_state(workspace_key_prefix="spaces")).init().unit(at.remote_state())
    assert "`workspace_key_prefix` differs" in sk.refuses("pull", "app")
    at.folder, at.binary = "plain", programs.binary("1.15")
    at.write("main.tf", at.block(endpoints=None)).init().write("main.tf", at.block())
    assert "`endpoints.s3` differs" in sk.refuses("pull", "plain")


def test_a_hook_or_a_setting_that_cannot_be_read_is_refused(sk, at):
    with_hook(at, "sh", "-c", "terraform workspace select $(echo blue)").run("state", "pull")
    assert "cannot tell which" in sk.refuses("pull", "app")
    assert json.loads(sk("pull", "app?workspace=blue").stdout)["lineage"] == BLUE
    at.folder = "other"
    at.unit(at.remote_state(allowed_account_ids=123456789012))
    assert "not a list of strings" in sk.refuses("pull", "other")


def test_a_parent_with_a_shared_source_is_no_unit_and_local_states_keep_their_names(sk, at):
    source = 'terraform {\n source = "${get_repo_root()}/${path_relative_to_include()}"\n}\n'
    sk.write("live/terragrunt.hcl", source)
    at.folder = "live/app"
    at.unit("").write("terraform.tfstate", marked_state("local"))
    assert sk.one("backup", "live", "--recursive")["location"] == "live/app/terraform.tfstate"


def test_what_cannot_be_told_is_refused(sk, at):
    at.write("backend.tf", 'terraform {\n backend "local" {}\n}\n').write(
        "backend.tofu", at.block()
    )
    assert "--binary" in sk.refuses("pull", "app")
    shutil.rmtree(sk.folder / "app")
    at.write("main.tf", 'terraform {\n backend "local" {\n path = var.path\n }\n}\n')
    assert "path is an expression" in sk.refuses("pull", "app")
    blue = extra_arguments("a", ["plan"], 'env_vars = { TF_WORKSPACE = "blue" }')
    green = extra_arguments("b", ["apply"], 'env_vars = { TF_WORKSPACE = "green" }')
    at.unit(f"{at.remote_state()}terraform {{\n{blue}{green}}}\n")
    assert "both to blue and to green" in sk.refuses("pull", "app")


def test_a_module_that_cannot_be_had_matters_only_if_it_has_a_say(sk, at):
    source = 'terraform {\n source = "git::http://127.0.0.1:1/modules.git"\n}\n'
    at.unit(at.remote_state() + source)
    assert json.loads(sk("pull", "app").stdout)["lineage"] == "right"
    at.unit(at.remote_state(generate=False) + source)
    assert "modules.git" in sk.refuses("pull", "app")


@pytest.mark.parametrize("is_initialised", [False, True])
def test_a_units_role_is_assumed_and_leads_back_without_its_folder(sk, at, serve, is_initialised):
    url = sk.env["AWS_ENDPOINT_URL"] = serve(proxy := Proxy(at.bucket.url))
    role = 'iam_role = "arn:aws:iam::123456789012:role/state"\n'
    at.unit(at.remote_state().replace(at.bucket.url, url) + role)
    if is_initialised:
        at.init()
        proxy.requests.clear()
    run = sk.json(
        "mv", "terraform_data.a", "terraform_data.b", "-s", "app", "--yes", "--no-verify"
    )["run"]
    shutil.rmtree(sk.folder / "app")
    sk("rollback", run, "--yes")
    assumed = [request for request in proxy.requests if b"role%2Fstate" in request.body]
    assert len(assumed) == 2
    assert all("X-Amz-Security-Token" in r.headers for r in proxy.requests if r not in assumed)


def test_a_workspace_can_be_named_with_its_folder(sk, at):
    at.write("main.tf", at.block()).init().select("green")
    assert json.loads(sk("pull", "app?workspace=blue").stdout)["lineage"] == BLUE
    assert json.loads(sk("pull", "app?workspace=default").stdout)["lineage"] == "right"
    assert "no state here" in sk.refuses("pull", "app?workspace=bleu")
    into = "terraform_data.a", "terraform_data.a", "--into", "typo?workspace=blue", "--create"
    assert "no folder typo" in sk.refuses("mv", *into, "-s", "app", "--yes")


def test_a_search_finds_every_workspace_and_unit_and_reports_what_it_cannot(sk, at):
    a_unit_of_a_stack(at)
    at.folder = "live/json"
    settings = {"backend": "s3", "config": at.settings("wrong")}
    at.write("b.tf", EMPTY_BLOCK).unit(
        json.dumps({"remote_state": settings}), "terragrunt.hcl.json"
    )
    sk.write("live/later/terragrunt.stack.hcl", 'unit "x" {\n source = "."\n path = "x"\n}\n')
    sk.write("live/fresh/main.tf", at.block("other"))
    sk.write("live/broken/terragrunt.hcl", "inputs = nothing()\n")
    (sk.folder / "live/link").symlink_to(sk.folder / "catalog")
    done = sk.json("backup", "live", "--recursive", code=4)
    found = {
        each["location"].removeprefix(f"s3://{at.bucket.name}/"): each for each in done["states"]
    }
    assert {name: each["status"] for name, each in found.items()} == {
        **dict.fromkeys(("right", "wrong", BLUE, "env:/green/right"), "ok"),
        **dict.fromkeys(("live/later", "live/fresh", "live/broken", "live/link"), "failed"),
    }
    assert "stack generate" in found["live/later"]["findings"][0]["hint"]
