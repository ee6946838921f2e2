"""Keeping secrets out of what the binary says."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from statekit.backends.base import Backend
from statekit.diff.secret_signs import is_secret_entry, shows_a_secret
from statekit.diff.secrets import (
    MASK,
    Secrets,
    named_secret_paths,
    output_secret_paths,
    secret_attributes,
)
from statekit.playbook.edit.draft import Draft
from statekit.terraform.binary import BinaryError
from statekit.terraform.plan import TerraformPlan
from statekit.verify.candidates import Candidates
from statekit.verify.importing import requests_of

_ASSIGNMENT = re.compile(r'(?P<start>[ +~-]*"?(?P<name>[^\s"=]+)"? += )(?P<value>.*)')


def scrubbed(
    text: str,
    draft: Draft,
    candidates: Candidates,
    backend: Backend,
    plan: TerraformPlan | None = None,
) -> str:
    """Without the secrets of the state, of those that it reads and of the plan's new values, or
    an import ID that is one."""
    hidden = [request.id for request in requests_of(draft).values() if request.is_secret]
    parts = [part for identifier in hidden for part in re.split(r"[,:/|]", identifier)]
    read = (candidate.state for candidate in candidates.published_sources(backend).values())
    secrets = Secrets.of(draft.before, draft.state, *read)
    if plan:
        learn_from(plan, secrets)
    text = Secrets(hidden + parts).scrub(secrets.scrub(text))
    for identifier in hidden:  # Even one too short to be sought as a copy.
        text = text.replace(identifier, MASK)
    return "\n".join(map(without_a_secret, text.split("\n")))


def learn_from(plan: TerraformPlan, secrets: Secrets) -> None:
    """A plan has values that no state holds yet. Whatever `show` would mask is masked here."""
    sides = [(plan.variables, named_secret_paths(plan.variables))]
    effects = [(c.address.resource.type, c.effect) for c in plan.changes]
    effects += [(address.resource.type, effect) for address, effect in plan.drift.items()]
    for kind, effect in effects:
        for value, marks in effect.sides():
            sides.append((value, {*marks, *secret_attributes(kind), *named_secret_paths(value)}))
    for name, effect in plan.outputs.items():
        for value, marks in effect.sides():
            sides.append((value, marks | output_secret_paths(name, {"value": value})))
    for value, paths in sides:
        secrets.learn(value, paths)
    for value, _ in sides:
        secrets.learn_inside(value)


def without_a_secret(line: str) -> str:
    """For a secret that is known only by the name before it, or by its look."""
    found = _ASSIGNMENT.fullmatch(line)
    if found and _is_a_value(found["value"]):
        is_secret = is_secret_entry(found["name"], found["value"].strip('"'))
        return found["start"] + MASK if is_secret or shows_a_secret(found["value"]) else line
    if shows_a_secret(line.replace(MASK, "null")) and not found:
        return line[: len(line) - len(line.lstrip(" +-~"))] + MASK
    return line


def _is_a_value(text: str) -> bool:
    """Terraform also prints there that it hides one, or that a block of them follows."""
    return bool(re.match(r'["0-9]', text)) and text not in ('""', f'"{MASK}"')


@contextmanager
def scrubbing(draft: Draft, candidates: Candidates, backend: Backend) -> Iterator[None]:
    try:
        yield
    except BinaryError as error:
        cleaned = (
            replace(found, hint=scrubbed(found.hint or "", draft, candidates, backend))
            for found in error.diagnostics
        )
        raise BinaryError.of(cleaned) from None
