"""What a person sees: a command on a real terminal, with its questions answered."""

import os
import pty
import re
import shlex
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from lab.forked import Forked

COLUMNS, ROWS = 80, 24
QUESTION = b"is accepted: "


def screen(shell, command, *, code=0, answer="yes"):
    """`command` is a line for `sh`. `code` is the exit code that it must give, or None for any."""
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (ROWS, COLUMNS))
    env = {**shell.env, "NO_COLOR": "1", "USER": "ci", "LAB_HOSTNAME": "runner"}
    words = shlex.split(command)
    needs_sh = words[0] != "statekit" or re.search(r"[|<>$#&]", re.sub(r"'[^']*'", "", command))

    def run():
        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
            if not needs_sh:
                return Forked(words[1:], shell.folder, env, **streams).wait(900)
            return shell.start("sh", "-c", command, env=env, **streams).wait(900)
        finally:
            os.close(terminal)

    shown = b""
    with ThreadPoolExecutor(1) as pool, suppress(OSError):  # Linux ends the output with an error.
        running = pool.submit(run)
        while more := os.read(keyboard, 65536):
            if (shown := shown + more).endswith(QUESTION):
                os.write(keyboard, f"{answer}\n".encode())
    os.close(keyboard)
    text = shown.decode().replace("\r\n", "\n")
    assert "Traceback" not in text and code in (None, running.result()), f"{command}\n{text}"
    # A progress bar hides the cursor, and erases itself at the end.
    return re.sub(r"(?s)\x1b\[\?25l.*?\x1b\[\?25h\r\x1b\[1A\x1b\[2K", "", text)


class Steadier:
    """Puts fixed stand-ins of the same length in place of what differs from run to run."""

    def __init__(self, shell):
        self.real = {}  # By stand-in.
        self.places = {str(shell.store): "~/.local/state/statekit", f"{shell.folder}/": ""}
        runs = (f"20260301-1422{n + 10}-{0x9F3A1C + n * 0x2B3C5:06x}" for n in count())
        snapshots = (f"{0x3F9C2A71B0DE + n * 0x51D3A94C277:012x}" for n in count())
        self.kinds = {r"\d{8}-\d{6}-[0-9a-f]{6}": runs, r"(?<![\w-])[0-9a-f]{12}\b": snapshots}

    def steady(self, text):
        for path, stand_in in self.places.items():
            text = text.replace(path, stand_in)
        for pattern, stand_ins in self.kinds.items():
            for found in re.findall(pattern, text):
                if found not in self.real.values():
                    self.real[next(stand_ins)] = found
        for stand_in, found in self.real.items():
            text = text.replace(found, stand_in)
        return re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "2026-03-01T14:22:10Z", text)

    def unsteady(self, command):
        for stand_in, found in self.real.items():
            command = command.replace(stand_in, found)
        return command
