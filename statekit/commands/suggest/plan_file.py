"""`suggest --plan-json`: one plan that the user made, with no state and no further rounds."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from statekit.commands.suggest.guesses import pair_like_siblings
from statekit.commands.suggest.playbook_text import Suggestion, write_suggestions
from statekit.errors import located
from statekit.files import read_bytes
from statekit.playbook.edit.draft import Draft
from statekit.results import Result
from statekit.state import codec
from statekit.state.model import Resource, State
from statekit.state.text import to_raw
from statekit.state.v4 import read_object
from statekit.terraform.plan import TerraformPlan, marked
from statekit.verify.matching import Matching
from statekit.verify.pairing import pair_by_values, pair_by_weaker_signs, pair_with_imports


def suggest_from_file(path: Path, identities: Mapping[str, str], *, as_hcl: bool) -> Result:
    found = Matching(identities)
    with located(str(path)):
        found.take(TerraformPlan(read_bytes(path, "plan", 1024)), None)
    found.actions = {}  # They are those from before the moves.
    pair_with_imports(found)
    while pair_by_values(found) or pair_by_weaker_signs(found, None) or pair_like_siblings(found):
        pass
    return write_suggestions(
        [Suggestion(str(path), _state_before(found), found)], set(), [], as_hcl=as_hcl
    )


def _state_before(found: Matching) -> State:
    """As much of it as the steps are tried out on."""
    draft = Draft("", codec.load(b'{"version": 4, "terraform_version": "1.0.0"}'))
    for address, effect in (found.kept | found.destroyed).items():
        instance = read_object(to_raw({"attributes": effect.before or {}}))
        concealed = replace(instance, concealed=tuple(marked(effect.before_sensitive)))
        draft.attach(address, concealed, Resource({}, 'provider["any/provider"]'))
    return draft.state
