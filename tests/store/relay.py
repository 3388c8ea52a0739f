"""A loopback relay in front of the test's PostgreSQL that cuts the line at a commit."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class _Line(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.server.target)) as database:
            while self._pass_on(self.request, database):
                pass

    def _pass_on(self, client, database):
        source = select.select([client, database], [], [])[0][0]
        data = source.recv(1 << 16)
        cut = source is client and b"COMMIT\0" in data and self.server.cuts and self.server.cuts.pop(0)
        if not data or cut == "request":
            return False
        (database if source is client else client).sendall(data)
        if cut == "reply":
            database.recv(1 << 16)
            self.server.meanwhile()
        return not cut


class Relay(socketserver.ThreadingTCPServer):
    """Each commit takes the next of `cuts`: "request" loses the commit, and "reply" only the news of it."""

    daemon_threads = True

    def __init__(self, url, target):
        super().__init__(("127.0.0.1", 0), _Line)
        self.target, self.cuts = target, []
        self.url = url.replace(f":{target}/", f":{self.server_address[1]}/")
        self.meanwhile = lambda: None
        """Called after a commit whose reply is lost, before its sender notices."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()
