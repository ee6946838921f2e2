"""Prints report.md and plan.txt as the JSON body of a comment."""

import json
import re
from pathlib import Path

ROOM = 30_000  # For each of the two. GitHub takes 65,536 characters.


def read(name: str) -> str:
    return Path(name).read_text() if Path(name).exists() else ""


def shortened(text: str, room: int) -> str:
    """Each root keeps its name, and the totals with which its plan ends."""
    cut = "\nCut here. The job's artifacts have the whole plan.\n"
    return text if len(text) <= room else text[: room // 2] + cut + text[-room // 2 :]


report, plan = read("report.md"), read("plan.txt")
if not 0 < len(report) <= ROOM:
    report = "See the job's log and artifacts for statekit's report."
roots = re.split(r"(?m)^(?=# Folder: )", plan)
if len(plan) > ROOM:
    plan = "".join(shortened(text, ROOM // len(roots)) for text in roots)
fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", plan))])
details = f"<details><summary>Terraform's plan</summary>\n\n{fence}\n{plan}\n{fence}\n\n</details>"
print(json.dumps({"body": f"{report}\n\n{details}"}))
