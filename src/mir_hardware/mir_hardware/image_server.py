"""A live image for a web browser on this machine, as Motion JPEG."""

from __future__ import annotations

import contextlib
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np


class ImageServer(ThreadingHTTPServer):
    """Streams the newest published image on a loopback port; 0 selects a free one.

    Attributes:
        url: it has a random path, so that other users and web pages cannot read the cameras.
    """

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _StreamHandler)
        self.stream_path = f"/{secrets.token_urlsafe(12)}"
        self.url = f"http://127.0.0.1:{self.server_port}{self.stream_path}"
        self._condition, self._jpeg, self._is_closed = threading.Condition(), b"", False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def publish(self, image: np.ndarray) -> None:
        """Send an RGB image to every viewer."""
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        with self._condition:
            self._jpeg = jpeg.tobytes()
            self._condition.notify_all()

    def wait_for_jpeg(self, previous: bytes) -> bytes | None:
        """Return the first image after `previous`, or None once the server is closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._is_closed or (self._jpeg and self._jpeg is not previous))
            return None if self._is_closed else self._jpeg

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self.shutdown()
        self.server_close()


class _StreamHandler(BaseHTTPRequestHandler):
    server: ImageServer

    def do_GET(self) -> None:
        if self.path != self.server.stream_path:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The viewer closed the page.
            jpeg = self.server.wait_for_jpeg(b"")
            while jpeg:
                header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(header.encode() + jpeg + b"\r\n")
                jpeg = self.server.wait_for_jpeg(jpeg)

    def log_message(self, *_arguments: object) -> None:
        """Suppress the access log."""
