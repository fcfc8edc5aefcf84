"""Tells the user what a long compile is doing."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Of one graph. It is silent at first, and then writes a line for each part to stderr."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted, self._started = is_wanted, time.monotonic()

    @contextlib.contextmanager
    def compiling(self, what: str) -> Iterator[None]:
        """The compiler releases the GIL, so a thread can speak while one part takes long."""
        is_done = threading.Event()

        def speak() -> None:
            # A part that comes from a cache is done before it is named.
            wait = max(QUIET_SECONDS - self._seconds(), QUIET_SECONDS / 10)
            while self._is_wanted and not is_done.wait(wait):
                print(f"lanewise: {self._seconds():.0f} s, compiling {what}", file=sys.stderr)
                wait = _SECONDS_BETWEEN_LINES

        speaker = threading.Thread(target=speak, daemon=True)
        speaker.start()
        try:
            yield
        finally:
            is_done.set()
            speaker.join()

    def _seconds(self) -> float:
        return time.monotonic() - self._started
