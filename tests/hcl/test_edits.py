from pathlib import Path

import pytest

from lab import programs
from lab.states import CORPUS
from statekit.hcl import writing
from statekit.hcl.edits import adding_to, edited, removals
from statekit.hcl.file import SourceFile
from statekit.hcl.layout import laid_out
from statekit.hcl.syntax import members

AWKWARD = """
locals {
a = 1 # one
  longer_name = "x = {" // two
  é = merge({
b = "${[
1]}"
  }, {})
      text = <<-E
   a = [
  E
after = a == b ? { for k, v in c : k => v } : {} /* three */
/* four
     five */
n = 1e3

  key = [[
1,
]]
}
"""


def file_of(text):
    return SourceFile(Path("a.tf"), text.encode())


@pytest.mark.slow
def test_the_layout_is_that_of_terraform_fmt(sk):
    texts = [
        AWKWARD,
        AWKWARD.replace("\n", "\r\n"),
        *(path.read_text() for path in CORPUS.glob("configs/rekey*/**/*.tf")),
    ]
    paths = [sk.write(f"{number}.tf", text) for number, text in enumerate(texts)]
    sk.run(programs.binary("1.15"), "fmt")
    formatted = [path.read_bytes().decode() for path in paths]
    assert laid_out(AWKWARD) == formatted[0]
    assert [laid_out(text) for text in formatted] == formatted


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a {}\n\n# About x.\nx {} # Too.\n\nb {}\n", "a {}\n\nb {}\n"),
        ("# The file.\n\nx {}\n\nx {}\n", "# The file.\n"),
        ("\ufeffx {}\n\na {}\n", "\ufeffa {}\n"),
        ("a {} # About a.\nx {}\n", "a {} # About a.\n"),
        (
            "a {\n  b = <<E\n# Text.\nE\n}\n/* About\n   x. */\nx {}",
            "a {\n  b = <<E\n# Text.\nE\n}\n",
        ),
    ],
)
def test_a_block_goes_with_its_own_comments(old, new):
    file = file_of(old)
    assert (
        edited(file, removals(file, (i.node for i in file.items if i.name == "x"))).decode() == new
    )


@pytest.mark.parametrize(
    ("old", "new"), [("[x, a, x, x]", "[a]"), ("[\n  a,\n  x, # X.\n]", "[\n  a,\n]")]
)
def test_an_element_goes_with_its_comma(old, new):
    file = file_of(f"l = {old}\n")
    elements = (node for node in members(file.items[0].value) if file.text(node) == "x")
    assert edited(file, removals(file, elements)).decode() == f"l = {new}\n"


@pytest.mark.parametrize("old", ["i = { a = 1 }\n", "i = {\n  a = 1\n}\n"])
def test_lines_are_added_to_an_object_and_aligned(old):
    file = file_of(old)
    assert edited(file, adding_to(file.items[0], "bb = 2\n")) == b"i = {\n  a  = 1\n  bb = 2\n}\n"


@pytest.mark.parametrize("text", ['a"b\\', "${a} %{b} $${c}", "a\nb\u2028", "for"])
def test_text_that_is_written_reads_back_as_itself(text):
    (item,) = file_of(f"a = {writing.value({'k': [text]})}\n").items
    assert item.file.literal(item.expression) == {"k": [text]}
