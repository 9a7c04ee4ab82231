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
_LOOPBACK = "127.0.0.1"
_TOKEN_BYTES = 16
_CONNECTING_SECONDS = 60
_GRACE_SECONDS = 2  # for the job to end in the ordinary way


class Watchdog:
    """Calls `on_loss` with the next rank's name, from a thread of its own. Every rank makes one."""

    def __init__(self, cluster: Cluster, on_loss: Callable[[str], None]) -> None:
        self._on_loss = on_loss
        self._dismissed = threading.Event()

        hosts = cluster.all_gather(socket.gethostname())
        own_host = hosts[cluster.rank]
        watcher_host = hosts[cluster.rank - 1]
        own_token = os.urandom(_TOKEN_BYTES)
        own_port = self._listen(_LOOPBACK if watcher_host == own_host else "", own_token)

        watched = (cluster.rank + 1) % cluster.size
        port, token = cluster.all_gather((own_port, own_token))[watched]
        if port:
            address = (_LOOPBACK if hosts[watched] == own_host else hosts[watched], port)
            name = f"rank {watched} on {hosts[watched]}"
            threading.Thread(target=self._watch, args=(address, token, name), daemon=True).start()

    def dismiss(self) -> None:
        """Says that the job has ended, so that a closed connection is no loss."""
        self._dismissed.set()

    def _listen(self, interface: str, token: bytes) -> int:
        """Awaits the previous rank's connection in a thread. It gives the port, or 0 if none can be opened."""
        try:
            listener = socket.create_server((interface, 0))
        except OSError:
            return 0

        port = listener.getsockname()[1]
        threading.Thread(target=self._answer, args=(listener, token), daemon=True).start()
        return port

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
                connection.recv(1)  # nothing more is sent, so this returns only when the connection ends
            if not self._dismissed.wait(_GRACE_SECONDS):
                self._on_loss(name)
