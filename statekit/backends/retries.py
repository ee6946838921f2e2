"""How long to go on trying a request that failed, or that the server asked to have later."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from statekit.backends.base import RATE_LIMIT_WAIT_SECONDS
from statekit.errors import StatekitError
from statekit.interrupts import pause


class Retries:
    def __init__(self, count: float = 2, wait: float = 0.2, longest_wait: float = 30) -> None:
        self._left, self._wait, self._longest_wait = count, wait, longest_wait
        self._deadline = time.monotonic() + RATE_LIMIT_WAIT_SECONDS

    def wait_or_raise(
        self, failure: StatekitError, headers: Mapping[str, str], *, is_limited: bool
    ) -> None:
        """A rate limit uses up no try."""
        self._left -= not is_limited
        delay = max(self._wait, _retry_after(headers.get("retry-after", "")), 0.1 * is_limited)
        if self._left < 0 or time.monotonic() + delay > self._deadline:
            raise failure from None
        pause(delay)
        self._wait = min(self._wait * 2, self._longest_wait)


def throttled(service: str) -> StatekitError:
    return StatekitError(
        f"{service} is throttling requests, for longer than statekit waits",
        "Try again later, or with fewer --jobs.",
    )


def _retry_after(text: str) -> float:
    if text.isdecimal():
        return float(text)
    with suppress(ValueError, TypeError):
        return float((parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds())
    return 0
