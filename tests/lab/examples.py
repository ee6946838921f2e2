"""Runs the examples of a page of the manual, on a terminal and on copies of the sample state.

- In a `console` block, each line that begins with `$ ` is run, and the rest is its output.
- A `yaml` or `hcl` block whose first line is a comment such as `# rekey.yaml` is saved under that name.
- `<!-- unseen: COMMAND -->` runs a command that the reader need not see. $ROOT is the repository.
- Each heading starts afresh, unless the page has the comment `<!-- one story -->`.
"""

import re
import shutil
import tempfile
from pathlib import Path

from lab.screens import Steadier, screen
from lab.shell import ROOT, Shell, sealed_environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SAMPLE = ROOT / "statekit/sample.tfstate"
_PART = re.compile(
    r"^```(?P<language>\w*)\n(?P<block>.*?)^```$|^<!-- unseen: (?P<unseen>[^\n]*) -->$|^##+ ",
    re.DOTALL | re.MULTILINE,
)


class _Reader:
    """Someone who follows the page, in a folder of their own."""

    def __init__(self, scratch):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        (folder / "work").mkdir()
        self.shell = Shell(folder / "work", sealed_environment(folder / "home"))
        self.shell.env["ROOT"] = str(ROOT)
        self.steadier = Steadier(self.shell)
        shutil.copy(SAMPLE, self.shell.folder / "terraform.tfstate")

    def transcript(self, block):
        for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", block, re.MULTILINE):
            typed = self.steadier.unsteady(command.replace("\\\n", ""))
            shown = screen(self.shell, typed, code=None)
            yield f"$ {command}\n{self.steadier.steady(shown)}"


def with_real_output(text):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # Paths of one length everywhere.
        reader = _Reader(scratch)

        def follow(part):
            nonlocal reader
            if part["language"] == "console":
                shown = "\n".join(reader.transcript(part["block"]))
                return f"```console\n{shown}```"
            if part["language"] and (name := re.match(r"# (\S+\.(yaml|tf))\n", part["block"])):
                reader.shell.write(name[1], part["block"])
            elif part["unseen"]:
                screen(reader.shell, reader.steadier.unsteady(part["unseen"]))
            elif part[0].startswith("#") and "<!-- one story -->" not in text:
                reader = _Reader(scratch)
            return part[0]

        return _PART.sub(follow, text)
