"""`make fuzz`: each parser either answers or refuses with a StatekitError, and what it accepts
prints and parses back. A finding is saved under .lab/findings; make it a test."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import atheris

from lab import programs
from lab.shell import ROOT, sealed_environment
from lab.states import BEFORE, corpus, instance, resource, state

with atheris.instrument_imports(include=["statekit"]):
    from statekit.address.pattern import parse_instance, parse_pattern
    from statekit.address.provider import parse_provider
    from statekit.backends import kinds, urls
    from statekit.backends.gitlab import backend as gitlab  # noqa: F401 (to instrument it)
    from statekit.backends.s3 import backend as s3  # noqa: F401
    from statekit.diff.compare import compare
    from statekit.diff.secrets import Values
    from statekit.edit import sandbox  # noqa: F401
    from statekit.edit.draft import Draft
    from statekit.errors import StatekitError
    from statekit.playbook.document import parse_document
    from statekit.playbook.loader import to_playbook
    from statekit.playbook.runner import run_playbook
    from statekit.state import codec
    from statekit.state.convert import to_format_4
    from statekit.state.flat import unflatten
    from statekit.state.schemas import Attribute, Block
    from statekit.state.typed import UntypeableError, to_typed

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


def patterns(data):
    source, _, target = text_of(data).partition("\n")
    same_again(lambda text: parse_pattern(text, bare_keys=True), source)
    for match in SAMPLE.select(parse_pattern(source)):
        parse_pattern(target).fill(match.captures)


def locations(data):
    """Parsed only: nothing is read, so no request is made."""
    text = text_of(data)
    kinds.is_prefix(text), urls.without_secrets(text), kinds.without_secret_options(text)
    if urls.scheme_of(text):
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


def playbooks(data):
    playbook = to_playbook(parse_document(data.decode(errors="replace"), "p.yaml")).bind({})
    draft, other = Draft("a", SAMPLE), Draft("b", codec.new_state(SAMPLE, "b"))
    run_playbook(playbook, draft, lambda _: other)


SMALL_FORMAT_3 = json.loads(corpus("v3-edge"))
SMALL_FORMAT_3["modules"][0]["resources"] = {}
SEEDS = {
    addresses: [
        b'module.a["x\\n$${"].data.t.n[0]',
        b'module.m.provider["h.io/a/b"].west["k"]',
        b"provider.aws.x",
    ],
    patterns: [
        b"**.module.s*[*].null_*.*\n**.module.*[*].*.x",
        b"null_resource.team[*]\nmodule.m[*].t.a",
        b"t.a[dev]",
    ],
    locations: [
        b"s3://b/k?use_lockfile=true&state_tags={}&version=1",
        b"gitlab://g/p/n?version=2",
        b"https://u:p@h:1/api/v4/projects/4/terraform/state/n?a=b",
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
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(any(list(pool.map(lambda target: in_a_process(target, first), chosen))))
