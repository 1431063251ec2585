"""Ctrl-C and SIGTERM end a command, whatever it is doing."""

import os
import signal
import socket
import sys
import threading
import time

from corrkernel._io.atomic import discard_drafts

_GRACE_SECONDS = 3.0  # for the command to unwind by itself


def end_on_signals() -> None:
    """Unwind on a signal, which removes half-written outputs, and leave by force if that is slow.

    Python handles a signal only between two of its own steps, and a damaged file can keep the
    NetCDF library in a loop for ever. The signal still reaches a thread that waits on a socket.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sender, receiver = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with sender, receiver:
            while (number := receiver.recv(1)[0]) not in (signal.SIGINT, signal.SIGTERM):
                pass
            time.sleep(_GRACE_SECONDS)
            discard_drafts()
            os._exit(128 + number)

    threading.Thread(target=watch, name="corrkernel-signals", daemon=True).start()
