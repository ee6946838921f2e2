"""Signals that end a run: passed on to worker threads, and held back while a state is written."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Only the main thread gets signals. Its workers have this event, and see it whenever they wait.
stopping: ContextVar[threading.Event | None] = ContextVar("stopping", default=None)


def pause(seconds: float) -> None:
    event = stopping.get()
    if event is None:
        time.sleep(seconds)
    elif event.wait(seconds):
        raise KeyboardInterrupt


def _signals_in_use() -> list[signal.Signals]:
    """One that is ignored, as `nohup` ignores SIGHUP, stays ignored."""
    ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return [number for number in ending if signal.getsignal(number) != signal.SIG_IGN]


def treat_signals_as_ctrl_c() -> None:
    """So that SIGTERM and SIGHUP free the locks too."""

    def interrupt(number: int, frame: object) -> None:
        # A terminal that closes sends SIGHUP twice, and the second must not cut the clean-up short.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _signals_in_use():
        signal.signal(number, interrupt)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Deliver the first signal after the block. A second SIGINT or SIGTERM is delivered at once."""
    if threading.current_thread() is not threading.main_thread():
        token = stopping.set(None)
        try:
            yield
        finally:
            stopping.reset(token)
        return
    held: list[int] = []

    def hold(number: int, frame: object) -> None:
        if held and number != signal.SIGHUP:
            held.clear()
            raise KeyboardInterrupt
        held.append(number)

    handlers = {number: signal.signal(number, hold) for number in _signals_in_use()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
