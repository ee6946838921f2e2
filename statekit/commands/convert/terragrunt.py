"""Terragrunt 0.18's terraform.tfvars as terragrunt.hcl, or as root.hcl if it is a parent."""

import os
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tree_sitter import Node

from statekit.commands.convert.files import Conversion, NewFile, refusal
from statekit.commands.convert.includes import OLD_FILE, ROOT_FILE, Includes, parent_name
from statekit.commands.convert.tfvars import BLOCKS, Tfvars
from statekit.commands.convert.to_yaml import to_yaml
from statekit.errors import Diagnostic, Problems, StatekitError, note, some, warning
from statekit.files import read_text
from statekit.hcl.edits import Edit
from statekit.hcl.syntax import code_children, descendants, members, unwrapped, value_of
from statekit.terraform.terragrunt import UNIT_FILE

_RENAMED = {
    "get_tfvars_dir": "get_terragrunt_dir",
    "get_parent_tfvars_dir": "get_parent_terragrunt_dir",
}
_INNER_BLOCKS = ("extra_arguments", "before_hook", "after_hook")
_SETTINGS = ("prevent_destroy", "skip", "iam_role")
_HAS_SETTINGS = re.compile(r'^\W*terragrunt"?\s*=?\s*\{', re.MULTILINE)
_FILE_NAME = re.compile(rb'[^/"]+\.tfvars(?=")')
_ANY_FILE_NAME = re.compile(r"[\w.-]+\.tfvars(?![\w.])")
_FINDS_PARENT = re.compile(r"find_in_parent_folders\(\s*\)")
_PREFIX = re.compile(rb'(\$\{[^{}]*\}|[^"=\s{}])*\Z')
_OWN_FOLDER = re.compile(rb"(\$\{\s*get_tfvars_dir\(\s*\)\s*\}|\.)/")
_LIST_FUNCTION = re.compile(r'"\$\{\s*(get_terraform_commands_that_need_\w+\(\))\s*\}"')
_INCLUDE_BESIDE = f'include {{\n  path = "${{get_terragrunt_dir()}}/{ROOT_FILE}"\n}}'
# The file's name sorts first, so that other files overrule it as they did terraform.tfvars.
_PASS_VARIABLES = """inputs = local.variables

# Through `inputs` alone, a variable with no `type` would get a string.
generate "variables" {
  path              = "00-terragrunt.auto.tfvars.json"
  if_exists         = "overwrite"
  disable_signature = true
  contents          = jsonencode(local.variables)
}"""


def convert(root: Path, shared: Sequence[str]) -> Conversion:
    if not root.exists():
        raise StatekitError("there is no such folder", "Check the path.", str(root))
    conversion, problems = Conversion(), Problems()
    paths = _files_under(root)
    globs = [Path(name).name for name in shared]
    chosen = [path for path in paths if any(fnmatchcase(path.name, glob) for glob in globs)]
    if absent := [glob for glob in globs if not any(fnmatchcase(p.name, glob) for p in chosen)]:
        problems.add(f"no .tfvars file is named {some(absent)}", "Check --shared.", str(root))
    files = []
    for path in paths:
        with problems:
            if path in chosen or has_settings(path):
                files.append(Tfvars(path))
    problems.raise_any()
    includes = Includes([file for file in files if file.setting()])
    old_names = {OLD_FILE, *(file.path.name for file in files if file.setting())}
    for file in files:
        with problems:
            if file.setting():
                _convert_settings(file, includes, old_names, conversion)
            elif file.path in chosen:
                _convert_shared(file, conversion)
    problems.raise_any()
    if not conversion.files and not conversion.notes:
        raise StatekitError(f"no {OLD_FILE} has a `terragrunt` block", "Check the path.", str(root))
    if old := sorted({file.source for file in conversion.files if file.path.suffix == ".hcl"}):
        hint = "Terraform loads them by itself, and fails on their `terragrunt` block."
        conversion.notes.append(
            warning(f"when you have checked the new files, delete {some(old)}", hint)
        )
    return conversion


def has_settings(path: Path) -> bool:
    return path.is_file() and bool(_HAS_SETTINGS.search(read_text(path, "variables file")))


def _files_under(root: Path) -> list[Path]:
    paths = [root] if root.is_file() else []
    for parent, children, names in os.walk(root):
        children[:] = [child for child in children if not child.startswith(".")]
        paths += [Path(parent, name) for name in names if name.endswith(".tfvars")]
    return sorted(paths)


def _is_taken(path: Path, conversion: Conversion) -> bool:
    if is_taken := path.exists():
        conversion.notes.append(
            note("this file exists already, so it was left alone", where=str(path))
        )
    return is_taken


def _convert_shared(file: Tfvars, conversion: Conversion) -> None:
    if not _is_taken(path := file.path.with_suffix(".yaml"), conversion):
        conversion.files.append(NewFile(file.path, file.original, path, to_yaml(file)))
        read = f'yamldecode(file(find_in_parent_folders("{path.name}")))'
        hint = f"Merge {read} into each unit's `local.variables`."
        conversion.notes.append(warning("units still read the .tfvars file", hint, str(file.path)))


def _convert_settings(
    file: Tfvars, includes: Includes, old_names: Collection[str], conversion: Conversion
) -> None:
    settings = [item for item in members(file.root) if file.name_of(item) == "terragrunt"]
    if len(settings) > 1:
        raise StatekitError(
            "there are two `terragrunt` blocks", "Merge them.", file.where(settings[1])
        )
    names = includes.new_names(file)
    missing = [name for name in names if not _is_taken(file.path.with_name(name), conversion)]
    if not missing:
        return
    includes.require_same_parent(file)
    own, variables = _Rewriter(file, settings[0], old_names, conversion.notes).convert()
    passing = _PASS_VARIABLES if len(members(file.root)) > 1 else ""
    if names == [UNIT_FILE]:
        contents = {UNIT_FILE: [own, variables, passing]}
    elif UNIT_FILE in names:
        contents = {ROOT_FILE: [own], UNIT_FILE: [_INCLUDE_BESIDE, variables, passing]}
    else:
        contents = {names[0]: [own, variables]}
        if passing:
            text = "units never got this parent's variables, so they are kept only as `locals`"
            conversion.notes.append(note(text, where=str(file.path)))
    for name in missing:
        content = "\n\n".join(filter(None, contents[name])) + "\n"
        conversion.files.append(
            NewFile(file.path, file.original, file.path.with_name(name), content)
        )


class _Rewriter:
    """Edits the text of one old file. `old_names` are those of the files that are to be deleted."""

    def __init__(
        self, file: Tfvars, settings: Node, old_names: Collection[str], notes: list[Diagnostic]
    ) -> None:
        self.file, self.settings, self.old_names, self.notes = file, settings, old_names, notes
        self.inputs = [item for item in members(file.root) if item != settings]

    def convert(self) -> tuple[str, str]:
        """The settings, and the rest of the file with its variables as `local.variables`."""
        file, settings = self.file, self.settings
        for item in members(settings):
            self._setting(item)
        self._calls()
        for item in self.inputs:
            self._as_attribute(item)
            self._keep_literal(item)
        braces = [
            child for child in settings.children if child.type in ("block_start", "block_end")
        ]
        indent = next((item.start_point.column for item in members(settings)), 0)
        # The comments right above the block belong to it; those above an input, to the input.
        earlier = [item.end_byte for item in self.inputs if item.end_byte <= settings.start_byte]
        split = file.source.index(b"\n", earlier[-1]) + 1 if earlier else 0
        sides = [(0, split), (settings.end_byte, len(file.source))]
        rest = "\n\n".join(
            filter(None, (file.render(*side, 4 * bool(self.inputs)).strip("\n") for side in sides))
        )
        return (
            file.render(split, settings.start_byte).lstrip("\n")
            + file.render(braces[0].end_byte, braces[1].start_byte, -indent).strip(),
            f"locals {{\n  variables = {{\n{rest}\n  }}\n}}" if self.inputs else rest.strip(),
        )

    def _flag(self, node: Node, problem: str) -> None:
        self.notes.append(warning(f"check this by hand: {problem}", where=self.file.where(node)))

    def _setting(self, item: Node) -> None:
        name = self.file.name_of(item)
        if name not in (*BLOCKS, *_SETTINGS) or name in ("lock", "skip"):
            self._flag(item, f"today's Terragrunt has no `{name}`")
        if name in BLOCKS:
            self._as_block(item)

    def _as_block(self, item: Node) -> None:
        file, value = self.file, value_of(item)
        # Where its `=` was blanked for the parser, the text still has it.
        name_end = code_children(item)[0].end_byte
        if equals := re.compile(rb"[ \t]*=").match(file.source, name_end):
            file.edits.append(Edit(name_end, equals.end(), ""))
        for comma in (child for child in value.children if child.type == ","):
            file.replace(comma, "\n" if comma.end_point.row == value.end_point.row else "")
        for inner in members(value):
            if file.name_of(inner) in _INNER_BLOCKS:
                self._as_block(inner)
            else:
                self._as_attribute(inner)
            if (file.name_of(item), file.name_of(inner)) == ("include", "path"):
                for old in _FILE_NAME.finditer(file.source, *inner.byte_range):
                    file.edits.append(Edit(*old.span(), parent_name(old[0].decode())))
            elif file.name_of(item) != "remote_state" and file.name_of(inner) not in _INNER_BLOCKS:
                self._require_no_old_file(inner)

    def _require_no_old_file(self, item: Node) -> None:
        """Terragrunt would pass over an optional file that is gone, and its values with it."""
        comments = [node for node in descendants(item) if node.type == "comment"]
        code = self.file.text(item)
        for comment in comments:
            code = code.replace(self.file.text(comment), "", 1)
        named = set(_ANY_FILE_NAME.findall(code))
        if _FINDS_PARENT.search(code):
            named.add(OLD_FILE)
        if gone := sorted(named.intersection(self.old_names)):
            raise refusal(
                f"this reads {some(gone)}, which the conversion replaces",
                "Move the variables that it needs to a .tfvars file of another name, "
                "name that file here, and convert again.",
                self.file.where(item),
            )

    def _as_attribute(self, item: Node) -> None:
        """HCL 1 let a map be written as a block, and a key hold dots without quotes."""
        file = self.file
        for node in descendants(item):
            key = code_children(node)[0] if node.type in ("block", "object_elem") else None
            if key and node.type == "block":
                if code_children(node)[1].type != "block_start":
                    self._flag(node, "a block with a label cannot stand in a map")
                elif not re.compile(rb"[ \t]*=").match(file.source, key.end_byte):
                    file.insert(key.end_byte, " =")
            elif key and "." in file.text(key) and not file.text(key).startswith('"'):
                file.replace(key, f'"{file.text(key)}"')

    def _keep_literal(self, item: Node) -> None:
        """Terraform read these as plain text. Terragrunt would take `${` for a template."""
        source, end = self.file.source, 0
        for node in descendants(item):
            if (
                node.type in ("string_lit", "quoted_template", "heredoc_template")
                and node.start_byte >= end
            ):
                end = node.end_byte
                for found in re.compile(rb"[$%](?=\{)").finditer(source, node.start_byte, end):
                    self.file.insert(found.start(), found[0].decode())

    def _as_absolute_path(self, call: Node) -> None:
        """It gave a path from the unit's folder, and now an absolute one. A fallback stays."""
        file, opening = self.file, call
        while opening.parent and opening.type != "template_interpolation":
            opening = opening.parent
        line_start = file.source.rfind(b"\n", 0, opening.start_byte) + 1
        before = _PREFIX.search(file.source, line_start, opening.start_byte)
        if not opening.parent or not before or not before[0]:
            return
        if not _OWN_FOLDER.fullmatch(before[0]):
            raise refusal(
                "find_in_parent_folders now gives an absolute path, so this would name no file",
                "In the old file, remove its prefix or make that ${get_tfvars_dir()}/.",
                file.where(call),
            )
        file.edits.insert(0, Edit(*before.span(), ""))
        arguments = [a for part in call.named_children for a in members(part)]
        if len(arguments) == 2 and re.match(r'"[^/$]', file.text(arguments[1])):
            file.insert(arguments[1].start_byte + 1, "${get_terragrunt_dir()}/")

    def _calls(self) -> None:
        file = self.file
        for node in descendants(self.settings):
            if node.type == "function_call":
                name = code_children(node)[0]
                if file.text(name) in _RENAMED:
                    file.replace(name, _RENAMED[file.text(name)])
                elif _FINDS_PARENT.fullmatch(file.text(node)):
                    file.replace(node, f'find_in_parent_folders("{ROOT_FILE}")')
                if file.text(name) == "find_in_parent_folders":
                    self._as_absolute_path(node)
            elif node.type == "tuple":
                calls = [
                    _LIST_FUNCTION.fullmatch(file.text(unwrapped(item))) for item in members(node)
                ]
                if len(calls) == 1 and calls[0]:
                    file.replace(node, calls[0][1])
                elif any(calls):  # 0.18 spliced the list into the one around it.
                    file.insert(node.start_byte, "flatten(")
                    file.insert(node.end_byte, ")")
