"""The variables of the user's shell that would take Terragrunt away from the unit in hand."""

import os
from pathlib import Path

from statekit.errors import Diagnostic, StatekitError

# Each has two spellings, and the first wins. Other names stay: units read their own with get_env.
_PREFIXES = ("TG_", "TERRAGRUNT_")
_OTHER_UNITS = (
    *("WORKING_DIR", "ALL", "RUN_ALL", "RENDER_ALL", "GRAPH", "GRAPH_ROOT"),
    *("FILTER", "FILTER_AFFECTED", "FILTERS_FILE", "QUEUE_INCLUDE_DIR", "QUEUE_EXCLUDE_DIR"),
    *("QUEUE_EXCLUDES_FILE", "QUEUE_INCLUDE_UNITS_READING", "QUEUE_INCLUDE_EXTERNAL"),
    *("INCLUDE_DIR", "EXCLUDE_DIR", "EXCLUDES_FILE", "INCLUDE_EXTERNAL_DEPENDENCIES"),
)
# These change what `render` prints, or leave inputs and plans in the user's folders.
_OTHER_OUTPUT = (
    *("RENDER_WRITE", "RENDER_OUT", "RENDER_FORMAT", "RENDER_WITH_METADATA", "WITH_METADATA"),
    *("OUT_DIR", "JSON_OUT_DIR", "JSON_OUT", "INPUTS_DEBUG", "REPORT_FILE", "REPORT_SCHEMA_FILE"),
)


def chosen_file(folder: Path) -> str | None:
    """The name that TG_CONFIG gives to the unit's file, unless it leads to another folder."""
    chosen = _setting("CONFIG")
    if chosen and os.path.realpath((folder / chosen).parent) == os.path.realpath(folder):
        return Path(chosen).name
    return None


def chosen_source(folder: Path) -> str | None:
    """TG_SOURCE, for the one unit for which it can have been meant."""
    return _setting("SOURCE") if _is_the_shells(folder) else None


def confined_to(folder: Path) -> dict[str, str | None]:
    """The changes to the environment with which Terragrunt works on this unit and no other."""
    if _is_the_shells(folder) and _setting("CONFIG") and not chosen_file(folder):
        message = f"TG_CONFIG or TERRAGRUNT_CONFIG names {_setting('CONFIG')}, in another folder"
        hint = "Unset it, and name the folder of the unit that you mean."
        raise StatekitError.of([Diagnostic(message, hint, code="ambiguous-unit")])
    names = [*_OTHER_UNITS, *_OTHER_OUTPUT, "CONFIG", "SOURCE"]
    unset = dict.fromkeys(prefix + name for prefix in _PREFIXES for name in names)
    return {**unset, "TG_CONFIG": chosen_file(folder), "TG_SOURCE": chosen_source(folder)}


def _is_the_shells(folder: Path) -> bool:
    """Whether `terragrunt` typed in the shell would run this unit."""
    return os.path.realpath(_setting("WORKING_DIR") or ".") == os.path.realpath(folder)


def _setting(name: str) -> str | None:
    return next(filter(None, (os.environ.get(prefix + name) for prefix in _PREFIXES)), None)
