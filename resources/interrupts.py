"""Ctrl-C during a statement. Python runs a signal's handler only once the driver returns."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(cancel: Callable[[], None]) -> Iterator[None]:
    """Calls `cancel` from another thread at Ctrl-C, so that the block's statement ends at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()

    def watch() -> None:
        with reader:
            while signals := reader.recv(64):
                if signal.SIGINT in signals:
                    cancel()

    with writer:
        writer.setblocking(False)
        threading.Thread(target=watch, daemon=True).start()
        previous = signal.set_wakeup_fd(writer.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
