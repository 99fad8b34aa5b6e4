"""Ctrl-C, SIGTERM and SIGHUP all end a run by KeyboardInterrupt, which waits while the run's state is being written."""

import _thread
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupts:
    def __init__(self) -> None:
        self.is_asked = False
        self.is_forced = False  # by a second Ctrl-C, which gives up the save
        self._is_held = False
        self._is_caught = False
        self._has_raised = False
        self._has_had_signal = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals. A SIGHUP that is ignored, as under nohup, stays so."""
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [one for one in _SIGNALS if one != signal.SIGHUP or signal.getsignal(one) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._handle) for number in numbers if is_main}
        was_caught, self._is_caught = self._is_caught, is_main
        try:
            yield
        finally:
            self._is_caught = was_caught
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def held(self, is_held: bool = True) -> Iterator[None]:
        """Inside the block, a signal takes effect only at the next `check`. With False it takes effect at once."""
        before, self._is_held = self._is_held, is_held
        try:
            if not is_held:
                self.check()
            yield
        finally:
            self._is_held = before

    def ask(self) -> None:
        """End the run at the next `check`."""
        self.is_asked = True

    def send(self) -> None:
        """End the run as a signal would, from any thread."""
        self.ask()
        if self._is_caught:
            _thread.interrupt_main(signal.SIGTERM)

    def check(self) -> None:
        if self.is_asked:
            self._has_raised = True
            raise KeyboardInterrupt

    def _handle(self, number: int, _: object) -> None:
        # Only a second Ctrl-C gives up the save, because SIGHUP and SIGTERM often come twice unasked.
        if number == signal.SIGINT and self._has_had_signal:
            self.is_forced = True
            raise KeyboardInterrupt
        self.is_asked = self._has_had_signal = True
        if number == signal.SIGINT:
            with suppress(OSError):
                os.write(2, b"\nSaving the last update. Press Ctrl-C again to stop without it.\n")
        if not self._is_held and not self._has_raised:
            self.check()
