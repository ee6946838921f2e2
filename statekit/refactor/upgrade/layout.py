"""Aligning the rewritten files, where that moves no line sideways that the user indented."""

from statekit.hcl.layout import laid_out
from statekit.refactor.upgrade.work import Work


def lay_out(work: Work) -> None:
    """A file that was indented by four spaces, or by tabs, keeps that."""
    for change in work.changes():
        if change.after is not None and change.path.suffix in (".tf", ".tfvars", ".hcl"):
            lines = (change.before or b"").split(b"\n")
            first = next((line for line in lines if line[:1] in b" \t" and line.strip()), b"  a")
            if first.startswith(b"  ") and not first.startswith(b"   "):
                work.put(change.path, laid_out(change.after.decode()).encode())
