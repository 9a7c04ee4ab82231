"""Notices a rank that has been killed or cut off, for which MPI would wait for ever.

Each rank keeps an idle TCP connection to the next. The operating system answers for a rank as long as it lives, so one
that is busy or suspended is never taken for lost. Where a connection cannot be made, that rank goes unwatched.
"""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from ddenn.engine.cluster.ranks import Cluster

_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 9}  # a host is lost after 60 silent seconds
_CONNECTING_SECONDS = 60
_GRACE_SECONDS = 2  # for the job to end in the ordinary way


class Watchdog:
    """Calls `on_loss` with the next rank's name, from a thread of its own. Every rank makes one."""

    def __init__(self, cluster: Cluster, on_loss: Callable[[str], None]) -> None:
        self._on_loss, self._dismissed = on_loss, threading.Event()
        hosts = cluster.all_gather(socket.gethostname())
        before, own, after = (hosts[(cluster.rank + step) % cluster.size] for step in (-1, 0, 1))
        port, token = 0, os.urandom(16)
        with suppress(OSError):
            listener = socket.create_server(("127.0.0.1" if before == own else "", 0))
            port = listener.getsockname()[1]
            threading.Thread(target=self._answer, args=(listener, token), daemon=True).start()
        watched = (cluster.rank + 1) % cluster.size
        port, token = cluster.all_gather((port, token))[watched]
        if port:
            address, name = ("127.0.0.1" if after == own else after, port), f"rank {watched} on {after}"
            threading.Thread(target=self._watch, args=(address, token, name), daemon=True).start()

    def _answer(self, listener: socket.socket, token: bytes) -> None:
        """Takes one connection and reads nothing from it. It closes when this process ends."""
        with suppress(OSError), listener:
            listener.settimeout(_CONNECTING_SECONDS)
            self._connection, _ = listener.accept()
            self._connection.sendall(token)

    def _watch(self, address: tuple[str, int], token: bytes, name: str) -> None:
        with suppress(OSError), socket.create_connection(address, _CONNECTING_SECONDS) as connection:
            if connection.recv(len(token)) != token:  # the host's name means another machine here
                return
            connection.settimeout(None)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option in _KEEP_ALIVE.keys() & dir(socket):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEP_ALIVE[option])
            with suppress(OSError):
                connection.recv(1)
            if not self._dismissed.wait(_GRACE_SECONDS):
                self._on_loss(name)

    def dismiss(self) -> None:
        self._dismissed.set()
