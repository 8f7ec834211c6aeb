"""Stopping between two updates, where the state can be saved, rather than in the middle of one."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from graphcast_lite.errors import advice

log = logging.getLogger(__name__)

PATIENCE = 5.0  # seconds that Ctrl-C waits for an update to end


class StopRequest:
    """Turns Ctrl-C and SIGTERM into a request to stop. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.made = False
        self._deadline = threading.Timer(PATIENCE, os.kill, (os.getpid(), signal.SIGINT))

    def __call__(self, number: int, frame: object) -> None:
        if self.made and number == signal.SIGINT:
            log.info(advice("Stopped without saving. --resume continues from the last checkpoint."))
            raise KeyboardInterrupt
        self.made = True
        if number == signal.SIGINT:  # SIGTERM's sender sets its own limit
            self._deadline.start()

    def take_time(self) -> None:
        """Let the checkpoint that is about to be written take as long as it needs."""
        self._deadline.cancel()


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Handle both signals for the length of the block."""
    request = StopRequest()
    with ExitStack() as stack:
        stack.callback(request.take_time)
        if threading.current_thread() is threading.main_thread():  # only it may handle signals
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, request))
        yield request
