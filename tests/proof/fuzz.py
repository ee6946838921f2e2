"""`make fuzz`: each parser either answers or refuses with a StatekitError, and what it accepts
prints and parses back. A finding is saved under .lab/findings; make it a test."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import atheris
import typer

from lab import programs
from lab.shell import ROOT, sealed_environment
from lab.states import BEFORE, CORPUS, corpus, instance, resource, state

with atheris.instrument_imports(include=["statekit"]):
    from statekit.address.dependency import parse_dependency
    from statekit.address.parts import Parts, enclosing
    from statekit.address.paths import format_path, parse_path
    from statekit.address.pattern import parse_instance, parse_pattern
    from statekit.address.provider import parse_provider
    from statekit.backends import kinds, urls
    from statekit.backends.azure import backend as azure  # noqa: F401
    from statekit.backends.gcs import backend as gcs  # noqa: F401
    from statekit.backends.gitlab import backend as gitlab  # noqa: F401 (to instrument it)
    from statekit.backends.hcp import backend as hcp  # noqa: F401
    from statekit.backends.hcp import tokens
    from statekit.backends.lock import LockInfo
    from statekit.backends.network import proxy_for
    from statekit.backends.s3 import backend as s3  # noqa: F401
    from statekit.cli.options import parse_duration, parse_time
    from statekit.commands.convert import terragrunt, tfmigrate
    from statekit.commands.refactor.patch import as_patch
    from statekit.commands.search import Search
    from statekit.config.declarations import Declarations
    from statekit.config.module import Code
    from statekit.diff.compare import compare
    from statekit.diff.secrets import Secrets, Values
    from statekit.errors import Diagnostic, StatekitError
    from statekit.hcl.edits import edited
    from statekit.hcl.file import SourceFile
    from statekit.hcl.layout import laid_out
    from statekit.locate.locator import lacks_its_state
    from statekit.playbook.document import parse_document
    from statekit.playbook.edit import sandbox  # noqa: F401
    from statekit.playbook.edit.draft import Draft
    from statekit.playbook.edit.spec import EarlierContent, Scope
    from statekit.playbook.loader import to_playbook
    from statekit.playbook.runner import run_playbook
    from statekit.refactor.context import Context, Facts, Root
    from statekit.refactor.extract import extract
    from statekit.refactor.for_each import for_each
    from statekit.refactor.rename import rename
    from statekit.refactor.repository import Repository
    from statekit.refactor.split import split
    from statekit.refactor.upgrade.old_syntax import from_old_syntax
    from statekit.results import Change
    from statekit.state import codec
    from statekit.state.convert import to_format_4
    from statekit.state.flat import unflatten
    from statekit.state.hand_edits import refuse_mistakes
    from statekit.state.remote_state import recorded_readings
    from statekit.state.schemas import Attribute, Block
    from statekit.state.typed import UntypeableError, to_typed
    from statekit.terraform import arguments
    from statekit.views.changes import change_lines
    from statekit.views.diagnostics import diagnostic_lines
    from statekit.views.style import Pen, printable

SAMPLE = codec.load(BEFORE)
RULE = ["object", {"n": "number", "l": ["list", "string"], "b": "bool"}]
TYPES = {"id": "string", "m": ["map", "string"], "s": ["set", RULE], "o": RULE, "d": "dynamic"}
BLOCK = Block({name: Attribute(kind) for name, kind in TYPES.items()})


def text_of(data):
    return os.fsdecode(data)  # As the command line delivers it.


def same_again(parse, text):
    with suppress(StatekitError):
        first = parse(text)
        try:
            assert parse(str(first)) == first
        except StatekitError as error:
            raise AssertionError(f"{first} does not parse back") from error


def addresses(data):
    same_again(parse_instance, text_of(data))
    same_again(parse_provider, text_of(data))
    parse_dependency(text_of(data))
    address = parse_instance(text_of(data))
    parts = Parts.of(str(address))
    assert (parts.name, parts.without_key) == (address.resource.local, str(address.resource))
    assert len(enclosing(parts.module)) == sum(
        1 + (s.key is not None) for s in address.resource.module
    )


def attribute_paths(data):
    path = parse_path(data.decode(errors="replace"))  # It comes from YAML.
    try:
        assert parse_path(format_path(path)) == path
    except StatekitError as error:
        raise AssertionError(f"{path} does not parse back") from error


def patterns(data):
    source, _, target = text_of(data).partition("\n")
    same_again(lambda text: parse_pattern(text, bare_keys=True), source)
    for match in SAMPLE.select(parse_pattern(source)):
        parse_pattern(target).fill(match.captures)


def locations(data):
    """Parsed only: nothing is read, so no request is made."""
    text = text_of(data)
    kinds.is_prefix(text), urls.without_secrets(text), kinds.without_secret_options(text)
    lacks_its_state(text.replace("\0", ""))  # No argument can hold a NUL.
    if urls.scheme_of(text):
        urls.without_option(text, "serial")
        kinds.kind_of_location(text).open_location(text)


def flat_attributes(data):
    flat = dict(line.partition("=")[::2] for line in data.decode(errors="replace").split("\n"))
    unflatten(flat)
    with suppress(UntypeableError):
        to_typed(flat, BLOCK)


def states(data):
    loaded = codec.load(data)
    for address in list(loaded.resources):
        loaded.edit(address)
    try:
        again = codec.load(codec.dump(loaded))
    except StatekitError as error:
        raise AssertionError("what was written does not load") from error
    assert compare(loaded, again) == []
    compare(SAMPLE, loaded, Values.MASKED)
    if loaded.format == 3:
        to_format_4(loaded, "0.12.0")
    list(recorded_readings(loaded))
    refuse_mistakes(loaded)


def playbooks(data):
    playbook = to_playbook(parse_document(data.decode(errors="replace"), "p.yaml")).bind({})
    draft, other = Draft("a", SAMPLE), Draft("b", codec.new_state(SAMPLE, "b"))
    earlier = EarlierContent("c", SAMPLE, {}, lambda _: None)
    run_playbook(playbook, Scope(draft, None, lambda _: other, lambda _: earlier))


@contextmanager
def saved(name, data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        yield Path(folder, name)


def configurations(data):
    with saved("main.tf.json" if data.startswith(b"{") else "main.tf", data) as path:
        os.environ["TF_CLI_CONFIG_FILE"] = str(path)
        with suppress(StatekitError):
            list(tokens._configured())  # `token_for` would run a credentials helper.
        Declarations.read(path.parent)


REFACTORINGS = (
    lambda context: rename(context, "t.a", "t.longer"),
    lambda context: rename(context, "var.*", "var.*2"),
    lambda context: for_each(context, "t.a", None),
    lambda context: extract(context, ["t.a"], "m", None),
    lambda context: split(context, ["t.a"], context.roots[0].folder / "new", {}),
)


def refactorings(data):
    """Code that parses is refused, or becomes code that parses. Its layout changes only blanks."""
    with saved("main.tf", data) as path:
        code, folder = Code(), path.parent.resolve()
        module = code.module(folder)
        assert module.files[0].root
        assert "".join(laid_out(data.decode()).split()) == "".join(data.decode().split())
        roots = [Root(folder, module, False, ("default",), folder)]
        context = Context(
            code, roots, Repository([folder], folder), Facts(), (), may_use_blocks=True
        )
        for refactoring in REFACTORINGS:
            with suppress(StatekitError):
                as_patch(changes := refactoring(context).files(), folder)
                for change in changes:
                    try:
                        assert SourceFile(change.path, change.after or b"").root
                    except StatekitError as error:
                        raise AssertionError(f"this does not parse: {change.after}") from error


def old_syntax(data):
    for name in ("main.tf", "terraform.tfvars"):
        with suppress(StatekitError):
            file = SourceFile(Path(name), data)
            edited(file, [edit for found in from_old_syntax(file) for edit in found.edits])


def conversions(data):
    is_unit = b"terragrunt" in data
    with saved("terraform.tfvars" if is_unit else "m.hcl", data) as path:
        made = terragrunt.convert(path.parent, ()) if is_unit else tfmigrate.convert(path, Path())
    for file in () if is_unit else made.files:
        try:
            parse_document(file.content, "m.yaml")
        except StatekitError as error:
            raise AssertionError("the playbook that was written is not YAML") from error


def settings(data):
    text = text_of(data)
    LockInfo.parse(data).describe()
    for parse in (
        parse_duration,
        parse_time,
        arguments.split,
        lambda text: proxy_for("https://a.example", {"https_proxy": text, "no_proxy": text}),
        lambda text: Search.of((), text, None).hits(SAMPLE, None),
    ):
        with suppress(typer.BadParameter, StatekitError):
            parse(text)


def output(data):
    """Whatever a state holds, it is shown, and no control character reaches the terminal."""
    first, *rest = texts = text_of(data).split("\n")
    Secrets(rest).is_revealed_by(first)
    changes = [Change("move", None, old, new) for old, new in pairwise(texts)]
    changes += [Change("remove", text) for text in texts]
    pen, sizes = Pen(width=40), dict.fromkeys(texts, 1)
    lines = [*change_lines(changes, sizes, pen), *diagnostic_lines([*map(Diagnostic, texts)], pen)]
    assert all(line == printable(line) for line in lines)
    assert "".join(pen.wrap(first)).replace(" ", "") == printable(first).replace(" ", "")


SMALL_FORMAT_3 = json.loads(corpus("v3-edge"))
SMALL_FORMAT_3["modules"][0]["resources"] = {}
SEEDS = {
    addresses: [
        b'module.a["x\\n$${"].data.t.n[0]',
        b'module.m.provider["h.io/a/b"].west["k"]',
        b"provider.aws.x",
    ],
    attribute_paths: [b'rule[0].tags["a.b\\n"].x-y', b'["$${a}"][12]'],
    patterns: [
        b"**.module.s*[*].null_*.*\n**.module.*[*].*.x",
        b"null_resource.team[*]\nmodule.m[*].t.a",
        b"t.a[dev]",
    ],
    locations: [
        b"s3://b/k?use_lockfile=true&state_tags={}&version=1",
        b"gitlab://g/p/n?version=2",
        b"https://u:p@h:1/api/v4/projects/4/terraform/state/n?a=b",
        b"azurerm://a/c/k.tfstate?use_oidc=true&snapshot=false&serial=4",
        b"gs://b/p/n.tfstate?encryption_key=YQ==&version=1",
        b"hcp://h:1/o/?tags=a,b=c&project=p",
        b"envs/prod@41",
    ],
    flat_attributes: [b"id=1\nm.%=1\nm.a.b=c\ns.#=1\ns.12.n=1.5\ns.12.l.#=1\ns.12.l.0=x\no.b=true"],
    states: [
        state(
            resource(
                "module.m[0].t.a",
                instance(
                    0,
                    {"password": "secret"},
                    dependencies=["t.b"],
                    deposed="00000001",
                    sensitive_attributes=[[{"type": "index", "value": {"value": 0}}]],
                ),
            )
        ),
        json.dumps(SMALL_FORMAT_3).encode(),
    ],
    old_syntax: [path.read_bytes() for path in CORPUS.glob("configs/language-0.11/**/*.tf*")],
    configurations: [
        b'terraform {\n required_version = "~> 1.5"\n required_providers {\n a = {source = "x/a"}\n}\n'
        b' backend "s3" {\n key = "k"\n}\n}\nresource "t" "a" {\n count = 1e3\n x = <<E\n${y}\nE\n}\n',
        b'credentials "h" {\n token = "t" # c\n}\ncredentials_helper "x" {\n args = ["a"]\n}\n',
        b'{"terraform": {"backend": {"gcs": {"bucket": "b"}}}, "credentials": {"h": {"token": "t"}}}',
    ],
    refactorings: [
        b'variable "n" {}\nlocals {\n  k = 1e3 # c\n}\nresource "t" "a" {\n  count = var.o ? length(var.n) : 0\n'
        b'  x = "${var.n[count.index]}${local.k}"\n  y = element(t.c.*.id, count.index)\n}\n'
        b'resource "t" "b" {\n  z = [for v in t.a[*].id : t.a.0.x]\n  depends_on = [t.a, t.c]\n'
        b"  h = <<E\n%{ for v in t.a }${v}%{ endfor }\nE\n}\nimport {\n  to = t.a[0]\n}\n"
    ],
    conversions: [
        b'migration "state" "a" {\n dir = "d"\n actions = [\n "mv t.a t.b",\n "xmv t.* m.$${1}",\n'
        b' "import t.c ${env.X}",\n "rm t.d",\n "replace-provider a/b c/d"]\n}\n',
        b'migration "multi_state" "a" {\n from_dir = "a"\n to_dir = "b"\n actions = ["xmv * $1"]\n}\n',
        b'terragrunt = {\n include {\n path = "${find_in_parent_folders()}"\n}\n terraform {\n'
        b' extra_arguments "a" {\n optional_var_files = ["${get_tfvars_dir()}/c.tfvars"]\n}\n}\n}\nx = 1\n',
    ],
    settings: [
        *(b"1h30m", b"2026-03-01T10:00+02:00", b"-var='a b' -x", b"http://p:1,10.0.0.0/8,.a:443"),
        b'{"ID": "1", "Created": "2026-03-01T10:00:00Z"}',
        b"attributes.triggers.name == 'ops'",
    ],
    output: [b'module.a["x"].aws_t.b[0]\nmodule.c.aws_t.b[0]\nmodule.a\n`a b` "c d" password=x'],
    playbooks: [
        path.read_bytes()
        for path in [
            *ROOT.glob("playbooks/*.yaml"),
            *ROOT.glob("tests/released/*/playbook.yaml"),
            ROOT / "examples/rekey.yaml",
        ]
    ],
}


def fuzz_one(name, *flags):
    (target,) = (each for each in SEEDS if each.__name__ == name)

    def attempt(data):
        with suppress(StatekitError):
            target(data)

    def refuse(*address):
        raise AssertionError("a parser tried to reach the network")

    socket.getaddrinfo = socket.socket.connect = refuse
    atheris.Setup([sys.argv[0], *flags], attempt)
    atheris.Fuzz()


def in_a_process(target, seconds):
    (findings := programs.ROOT / "findings").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        (seeds := Path(scratch, "seeds")).mkdir()
        for number, seed in enumerate(SEEDS[target]):
            (seeds / str(number)).write_bytes(seed)
        flags = [
            seeds,
            f"-max_total_time={seconds}",
            "-timeout=20",
            f"-artifact_prefix={findings}/{target.__name__}-",
        ]
        env = sealed_environment(Path(scratch, "home")) | {"PYTHONPATH": str(ROOT / "tests")}
        command = [sys.executable, "-m", "proof.fuzz", target.__name__, *flags]
        done = subprocess.run(
            command,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    lines = [line for line in done.stdout.splitlines() if not line.startswith(("#", "INFO"))]
    print(f"{target.__name__}:", *lines[-40 if done.returncode else -1 :], sep="\n  ", flush=True)
    return done.returncode


if __name__ == "__main__":
    first, *rest = sys.argv[1:] or ["600"]
    if not first.isdecimal():
        fuzz_one(first, *rest)
    chosen = [target for target in SEEDS if not rest or target.__name__ in rest]
    with ThreadPoolExecutor(len(chosen)) as pool:
        sys.exit(any(list(pool.map(lambda target: in_a_process(target, first), chosen))))
