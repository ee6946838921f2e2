"""What a program said in a scratch copy, as it would have said it of the user's own files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_PLACE = re.compile(r"(?<=\bon )\S+(?= line [0-9])")
# Terragrunt ends with its own account of the failure, which repeats the program's.
_OF_TERRAGRUNT = re.compile(r"^[0-9:.]{12} ERROR .*", re.MULTILINE | re.DOTALL)
_NOT_INSTALLED = re.compile("provider|plugin|download|registry", re.IGNORECASE)
# By words of the program's own error.
FOR_A_MISSING_VARIABLE = {
    "No value for required variable": "Give statekit a file with --tf-arg=-var-file=FILE."
}
_REMEDIES = {
    "decrypt": (
        "If a key provider was renamed, give it its old name in `encrypted_metadata_alias`. If the "
        "key has changed, keep the old method as a `fallback` until the next apply."
    ),
    **FOR_A_MISSING_VARIABLE,
}


def remedy_for(said: str) -> str | None:
    return next((remedy for words, remedy in _REMEDIES.items() if words in said), None)


def error_titles(said: str) -> set[str]:
    return {line.strip() for line in said.splitlines() if line.strip().startswith("Error:")}


def is_about_installing(said: str) -> bool:
    return any(map(_NOT_INSTALLED.search, error_titles(said) or [said]))


def in_the_users_terms(said: str, folders: Sequence[Path]) -> str:
    """Each error once. A file is sought in those folders, and named from the current one."""

    def original(found: re.Match[str]) -> str:
        paths = (folder / found[0] for folder in folders)
        return next((os.path.relpath(path) for path in paths if path.is_file()), found[0])

    own = _OF_TERRAGRUNT.sub("", said)
    _, *errors = re.split(r"^(?=Error: )", own, flags=re.MULTILINE)
    distinct = dict.fromkeys(_PLACE.sub(original, error).strip() for error in errors)
    return "\n".join(distinct) or said
