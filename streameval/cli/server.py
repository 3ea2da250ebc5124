"""A monitor's database over HTTP."""

import ipaddress
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from streameval.cli.database import open_monitor
from streameval.cli.errors import say
from streameval.errors import FormatError, InputError
from streameval.integrations.prometheus import Collector
from streameval.monitoring.monitor import Monitor
from streameval.report.monitor import monitor_html


class Server(ThreadingHTTPServer):
    def __init__(self, monitor: Monitor, host: str, port: int) -> None:
        self.monitor, self.registry = monitor, CollectorRegistry()
        self.registry.register(Collector(monitor))
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
            ) from None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def private(self) -> bool:
        return _is_loopback(self.socket.getsockname()[0])


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        try:
            status, kind, body = self._answer()
        except (InputError, FormatError, OSError) as error:
            say(f"Error: {error}")
            status, kind, body = _plain(HTTPStatus.SERVICE_UNAVAILABLE, "The monitor's database cannot be read.")
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        # Any web page can point a name of its own at 127.0.0.1, and read the answer through the user's browser.
        if self.server.private and not _is_loopback(self.headers.get("Host", "localhost")):
            return _plain(HTTPStatus.FORBIDDEN, "This server answers to localhost only. See --host.")
        path, _, query = self.path.partition("?")
        if path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            return HTTPStatus.OK, kind, encode(self.server.registry)
        if path == "/":
            model = parse_qs(query).get("model", [None])[0]
            if model is not None and model not in self.server.monitor.models():
                return _plain(HTTPStatus.NOT_FOUND, "The monitor has no such model. The page at / links to each.")
            return HTTPStatus.OK, "text/html; charset=utf-8", monitor_html(self.server.monitor, model).encode()
        return _plain(HTTPStatus.NOT_FOUND, "There is a page at /, and Prometheus metrics at /metrics.")

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape every few seconds would bury the errors."""


def _plain(status: HTTPStatus, text: str) -> tuple[HTTPStatus, str, bytes]:
    return status, "text/plain; charset=utf-8", f"{text}\n".encode()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = host if host == "::1" else urlsplit(f"//{host}").hostname
        return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
    return False


def serve_until_stopped(database: str, name: str | None, host: str, port: int) -> None:
    with open_monitor(database, name) as monitor, Server(monitor, host, port) as server, suppress(KeyboardInterrupt):
        say(f"Serving {monitor.path} at {server.url}/ and {server.url}/metrics. Ctrl-C stops.")
        if not server.private:
            say("Note: anyone who can reach this address can read the values. There is no login.")
        server.serve_forever()
