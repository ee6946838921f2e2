"""`statekit.Client`: every command for a program, with the errors that a program can tell apart."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import statekit
from lab.generate_docs import commands
from lab.states import BEFORE, ids

# A flag that only shapes the terminal's output or its question, or that is a setting of the client.
NO_KEYWORD = {"format", "json", "verbose", "yes", "detailed_exitcode", "store", "binary", "jobs"}
SPELT_OTHERWISE = {
    "var": "variables",
    "var_file": "variables",
    "from": "source",
    "no_verify": "verify",
    "verify_scope": "verify",
}
RENAME = [{"move": {"from": "t.x", "to": "t.renamed"}}]


@pytest.fixture
def client(sk):
    return statekit.Client(store=sk.store)


def keywords_of(method):
    parameters = inspect.signature(method).parameters
    groups = parameters["options"].annotation.__args__ if "options" in parameters else ()
    return {*parameters, *(name for group in groups for name in group.__annotations__)}


def test_each_command_is_a_method_and_each_flag_a_keyword():
    for name, command in commands():
        if not hasattr(command, "commands"):
            method = getattr(statekit.Client, name.replace(" ", "_").replace("-", "_"))
            flags = (p.opts[0][2:].replace("-", "_") for p in command.params if p.opts[0][0] == "-")
            wanted = {SPELT_OTHERWISE.get(flag, flag) for flag in flags} - NO_KEYWORD - {"state"}
            assert wanted - keywords_of(method) == set(), name


@pytest.mark.parametrize("keyword", ["dryrun", "forget", "options"])
def test_a_keyword_that_the_command_lacks_is_an_error_and_not_ignored(client, estate, keyword):
    estate.create(a="x")
    with pytest.raises(TypeError, match=keyword):
        client.rm("t.x", "a.tfstate", **{keyword: True})
    assert estate.holds("a") == ["x"]


@pytest.mark.parametrize(
    ("error", "method", "arguments", "keywords"),
    [
        (statekit.RefusedError, "apply", [RENAME, []], {}),
        (statekit.RefusedError, "apply", [RENAME], {"recursive": True, "include": []}),
        (statekit.RefusedError, "replace_provider", ["a/t", "b/t"], {"only": ()}),
        (statekit.RefusedError, "rollback", [None], {}),
        (TypeError, "apply", [RENAME, None], {}),
        (TypeError, "apply", [RENAME[0]], {}),
        (TypeError, "mv", ["t.x", None], {}),
        (TypeError, "rm", ["t.x"], {"dry_run": None}),
        (TypeError, "rm", ["t.x"], {"lock_timeout": "30s"}),
        (TypeError, "push", ["old.tfstate"], {"force": "no"}),
        (TypeError, "log", [], {"since": "7d"}),
        (ValueError, "log", [], {"limit": 0}),
        (ValueError, "snapshots_prune", [], {"keep_last": -1}),
    ],
)
def test_an_empty_or_mistaken_argument_does_not_fall_back_on_a_default(
    sk, client, estate, error, method, arguments, keywords
):
    estate.create(terraform="x y", old="x y")
    client.mv("t.y", "t.z")
    before = estate.path("terraform").read_bytes()
    with pytest.raises(error, match=r"`|ID is None"):
        getattr(client, method)(*arguments, **keywords)
    assert estate.path("terraform").read_bytes() == before


def test_the_functions_refuse_those_too(client, estate):
    estate.create(terraform="x")
    client.mv("t.x", "t.y")
    for call in (lambda: statekit.rollback(None), lambda: statekit.backup([])):
        with pytest.raises(statekit.RefusedError):
            call()
    for call in (lambda: client.load().attributes("t.x"), lambda: client.states("absent")):
        with pytest.raises(statekit.RefusedError) as caught:
            call()
        assert caught.value.result.exit_code == 1
    assert statekit.rollback().changed


def test_a_change_is_made_looked_at_and_undone(client, estate):
    estate.create(a="x y", b="z")
    assert client.rm("t.y", "a.tfstate", dry_run=True).changed and estate.holds("a") == ["x y"]
    moved = client.mv("t.y", "t.y", estate.path("a"), into=estate.path("b"), tag="split")
    assert estate.holds("a", "b") == ["x", "y z"]
    listed = client.list(["a.tfstate", "b.tfstate"], match="t.y")
    assert [state.details["addresses"] for state in listed.states] == [[], ["t.y"]]
    assert client.log(state="b.tfstate").states[0].details["log"][0]["run"] == moved.run
    assert client.history("b.tfstate").states[0].details["runs"][0]["tags"] == ["split"]
    assert client.pull("b.tfstate").details["content"] == estate.path("b").read_bytes()
    assert [c.action for c in client.diff(["@1", "b.tfstate"]).states[0].changes] == ["add"]
    client.rollback(tag="split")
    assert estate.holds("a", "b") == ["x y", "z"]


def test_a_list_of_steps_is_a_playbook_that_is_known_by_its_content(sk, client, estate):
    estate.create(a="x y")
    blocks = client.plan(RENAME, "a.tfstate", format="hcl").details["blocks"]["a.tfstate"]
    assert "t.renamed" in "".join(blocks)
    assert client.apply(RENAME, "a.tfstate").changed
    assert estate.ids("a") == {"t.renamed": "x", "t.y": "y"}
    file = sk.playbook("move: {from: t.x, to: t.renamed}")
    for playbook in (RENAME, file):
        (state,) = client.apply(playbook, "a.tfstate").states
        assert state.status == "unchanged" and "already applied" in state.findings[0].message


def test_python_values_in_steps_mean_what_they_would_in_a_file(client, estate):
    estate.create(a="x")
    steps = [
        {"remove": {"address": ("t.gone",), "optional": True}},
        {"move": {"from": "t.x", "to": "t.x[{{ vars.index }}]"}},
    ]
    client.apply(steps, "a.tfstate", variables={"index": 3})
    assert estate.ids("a") == {"t.x[3]": "x"}


@pytest.mark.parametrize("steps", [[{"mvoe": {}}], [{"move": {"from": "t.x"}}], [{"move": "t.x"}]])
def test_malformed_steps_are_refused(client, estate, steps):
    estate.create(a="x")
    with pytest.raises(statekit.RefusedError):
        client.apply(steps, "a.tfstate")
    assert estate.ids("a") == {"t.x": "x"}


def test_a_swap_that_may_have_run_names_the_keywords_and_no_file(client, estate):
    estate.create(a="x y")
    swap = [{"move": {"pairs": {"t.x": "t.y", "t.y": "t.x"}}}]
    with pytest.raises(statekit.RefusedError, match="again=True"):
        client.apply(swap, "a.tfstate")
    client.apply(swap, "a.tfstate", again=True)
    assert estate.ids("a") == {"t.x": "y", "t.y": "x"}


def test_each_kind_of_failure_has_its_error_and_the_result_so_far(sk, client, estate):
    estate.create(a="x", b="y", c="x")
    with pytest.raises(statekit.RefusedError) as refused:
        client.apply(RENAME, ["a.tfstate", "b.tfstate"])
    assert [state.status for state in refused.value.result.states] == ["skipped", "failed"]
    with pytest.raises(statekit.PartlyDoneError) as partly:
        client.apply(RENAME, ["a.tfstate", "b.tfstate"], keep_going=True)
    assert [state.status for state in partly.value.result.states] == ["changed", "failed"]
    assert [found.where for found in partly.value.diagnostics] != []
    client.rollback(partly.value.result.run)
    assert estate.ids("a") == {"t.x": "x"}
    with (
        sk.at_prompt("rm", "t.x", "-s", "c.tfstate"),
        pytest.raises(statekit.LockedError) as locked,
    ):
        client.apply(RENAME, "c.tfstate")
    with pytest.raises(statekit.RefusedError) as early:
        client.apply("absent.yaml")
    errors = [each.value for each in (refused, partly, locked, early)]
    assert [(e.exit_code, e.result.exit_code) for e in errors] == [(1, 1), (4, 4), (3, 3), (1, 1)]
    assert all(isinstance(error, statekit.StatekitError) for error in errors)


def test_one_client_serves_threads_whose_runs_stay_apart(client, estate):
    names = [f"s{number}" for number in range(12)]
    estate.create(**{name: "x" if number % 3 else "y" for number, name in enumerate(names)})

    def attempt(name):
        try:
            return client.apply(RENAME, f"{name}.tfstate").run
        except statekit.RefusedError:
            return None

    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(attempt, names))
    assert [bool(run) for run in runs] == [bool(number % 3) for number in range(12)]
    assert len(set(filter(None, runs))) == 8
    assert ["t.renamed" in estate.ids(name) for name in names] == [bool(run) for run in runs]


def test_the_states_in_a_tree_are_named_by_their_folders(sk, client):
    for path in ("app/terraform.tfstate", "app/terraform.tfstate.d/qa/terraform.tfstate"):
        sk.write(f"live/{path}", BEFORE)
    sk.write("live/app/main.tf", "")
    found = client.states("live")
    assert [text.rpartition("/")[2] for text in found] == [
        "app?workspace=default",
        "app?workspace=qa",
    ]
    assert [client.load(text).addresses() for text in found] == [
        client.load("live/app").addresses()
    ] * 2


@pytest.mark.slow
def test_the_states_under_a_prefix_keep_its_options(sk, bucket, monkeypatch):
    keys = ["envs/a b#1%41.tfstate", "envs/deep/c.tfstate"]
    for key in [*keys, "other/d.tfstate"]:
        bucket.place(key).put(BEFORE)
    for name, value in sk.env.items():
        monkeypatch.setenv(name, value)
    client = statekit.Client()
    found = client.states(f"s3://{bucket.name}/envs/?use_lockfile=true")
    for location in found:  # A write needs the lock that the prefix named.
        client.rm("null_resource.team", location)
    assert len(found) == 2 and all(ids(bucket.place(k).get()) != ids(BEFORE) for k in keys)
    bucket.place("envs/why?.tfstate").put(BEFORE)
    with pytest.raises(statekit.RefusedError, match="can spell"):
        client.states(f"s3://{bucket.name}/envs/")
    with pytest.raises(statekit.RefusedError, match="no state matches"):
        client.states(f"s3://{bucket.name}/nowhere/")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gitlab", "azure", "gcs", "hcp"])
def test_the_states_of_every_service_are_named_so_that_they_open(sk, place_of, monkeypatch, kind):
    place = place_of(kind)
    place.put(BEFORE)
    for name, value in sk.env.items():
        monkeypatch.setenv(name, str(value))
    client = statekit.Client()
    path, mark, options = place.location.partition("?")
    prefix = (
        "gitlab://acme/infra/" if kind == "gitlab" else f"{path.rpartition('/')[0]}/{mark}{options}"
    )
    (found,) = client.states(prefix)
    assert client.load(found).serial == client.load(place.location).serial
