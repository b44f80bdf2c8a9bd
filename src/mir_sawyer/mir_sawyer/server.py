"""The driver's socket: a ZeroMQ REP socket with JSON messages."""

from __future__ import annotations

import ipaddress
import json
import os
from pathlib import Path
from typing import Any, Callable

import zmq
from zmq.auth.thread import ThreadAuthenticator

from mir_sawyer.errors import DriverFault

_MAX_REQUEST_BYTES = 65536


def write_key(path: Path) -> None:
    """Write a new CURVE secret key, for both ends, with mode 0600. Raise `OSError` if `path` exists."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(zmq.curve_keypair()[1] + b"\n")


def check_address(address: str, key: Path | None) -> None:
    """Raise `DriverFault` if `address` is malformed, or is not loopback and `key` is None."""
    try:
        host = ipaddress.IPv4Address(address.rpartition(":")[0])
    except ValueError as error:
        raise DriverFault("address", f"Write the address as 127.0.0.1:5591, not {address}.") from error
    if key is None and not host.is_loopback:
        raise DriverFault(
            "address", f"Anyone who reaches {address} could move the arm. Use --new-key, then give --key."
        )


class Server:
    """Listens on `address`, which is IP:PORT. With a `key` file, only clients with that key are served."""

    def __init__(self, address: str, key: Path | None) -> None:
        check_address(address, key)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.REP)
        self._socket.linger, self._socket.maxmsgsize = 0, _MAX_REQUEST_BYTES
        self._authenticator: ThreadAuthenticator | None = None
        try:
            if key:
                self._enable_authentication(key.read_bytes().strip())
            self._socket.bind(f"tcp://{address}")
        except (zmq.ZMQError, ValueError) as error:
            self.close()
            raise DriverFault(
                "address", f"Cannot listen on {address}: {error}. Check the key, and end any other driver."
            ) from error
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)[len("tcp://") :]

    def serve_request(self, handle_request: Callable[[Any], dict[str, Any]], timeout_s: float) -> None:
        """Answer one request, if one arrives within `timeout_s`. Invalid JSON is passed on as None."""
        if self._socket.poll(round(1000 * timeout_s)):
            try:
                request = json.loads(b"".join(self._socket.recv_multipart()))
            except (ValueError, RecursionError):
                request = None
            self._socket.send_json(handle_request(request))

    def close(self) -> None:
        self._socket.close()
        if self._authenticator:
            self._authenticator.stop()
        self._context.term()

    def callback(self, _domain: str, public_key: bytes) -> bool:
        """Authenticate a peer; pyzmq requires this method name. Both ends hold the same key pair."""
        return public_key == self._public_key

    def _enable_authentication(self, secret: bytes) -> None:
        self._public_key = zmq.curve_public(secret)
        self._authenticator = ThreadAuthenticator(self._context)
        self._authenticator.start()
        self._authenticator.configure_curve_callback("*", self)
        self._socket.curve_secretkey, self._socket.curve_server = secret, True
