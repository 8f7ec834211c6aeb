"""Ctrl-C and SIGTERM end the program within seconds, whatever it is waiting for."""

import _thread
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 5  # for closing files and saying what was kept
STATUS = 130


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Raise KeyboardInterrupt on either signal, and exit by force if that is not enough.

    Python cannot raise it while the main thread is in native code, such as a compilation, and it
    waits for its worker threads before it exits. Every output is safe against a forced exit.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())  # written to at once, even during native code
    interrupted = threading.Event()
    threading.Thread(target=_watch, args=(receiver, interrupted), daemon=True).start()
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        # Some libraries turn an interrupt into an error of their own, such as ImportError.
        if interrupted.is_set() or isinstance(error, KeyboardInterrupt):
            sys.exit(STATUS)
        raise


def _watch(receiver: socket.socket, interrupted: threading.Event) -> None:
    signals = (
        n for n in iter(lambda: receiver.recv(1)[0], None) if n in (signal.SIGINT, signal.SIGTERM)
    )
    first = next(signals)
    if signal.getsignal(first) is not signal.default_int_handler:
        # Training has its own handler, which saves first. A second Ctrl-C does not wait for it.
        next(number for number in signals if number == signal.SIGINT)
    interrupted.set()
    time.sleep(GRACE_SECONDS)
    os._exit(STATUS)


def _interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised inside a finalizer or a garbage collection."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)
