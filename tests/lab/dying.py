"""`dying.py N ARGUMENTS`: statekit, killed at its Nth step with a lasting effect.

A step is a sync, a deletion, a request that is not a read, or a write into a state, which is cut
off halfway. The product has no hook for this: the calls beneath it are wrapped. `SIGNALS` names
other signals to send in place of SIGKILL.
"""

import os
import signal
import sys


def before(owner, name, action):
    real = getattr(owner, name)

    def wrapped(*arguments, **options):
        action(real, *arguments)
        return real(*arguments, **options)

    setattr(owner, name, wrapped)


def die_at(remaining, signals=("SIGKILL",), is_remote=False):
    def step(last_act=lambda: None):
        nonlocal remaining
        remaining -= 1
        if remaining == 0:
            last_act()
            for name in signals:
                os.kill(os.getpid(), signal.Signals[name])

    def unlink(real, path):
        if os.path.basename(path).endswith(("json", "info", "zst", "fernet", "backup")):
            step()

    def pwrite(real, file, data, at):
        step(lambda: real(file, data[: len(data) // 2], at))

    before(os, "fsync", lambda *_: step())
    before(os, "ftruncate", lambda *_: step())
    before(os, "unlink", unlink)
    before(os, "pwrite", pwrite)
    if is_remote:
        import botocore.client
        import httpx

        before(httpx.Client, "send", lambda real, client, request=None: step())
        before(
            botocore.client.BaseClient,
            "_make_api_call",
            lambda real, client, name, *_: name.startswith("Get") or step(),
        )


def main():
    from statekit import cli

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    names = os.environ.get("SIGNALS", "SIGKILL").split()
    die_at(int(sys.argv.pop(1)), names, "TO_REMOTE" in os.environ)
    cli.main()


if __name__ == "__main__":
    main()
