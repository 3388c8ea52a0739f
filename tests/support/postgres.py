"""A real PostgreSQL server on a free loopback port, for tests and tools.

with PostgresServer(folder) as server:    # or start() and stop()
    server.url                            # a value for WF_DATABASE_URL
    server.new_database()                 # the URL of another, empty database
    server.restart(crash=True)            # same port, same data

with PgBouncer(server) as pooler:         # in transaction mode
    pooler.new_database()
"""

import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

import psycopg

PASSWORD = "dummy-database-password"
START_SECONDS = 60
# Without fsync the data still survives a crash of the server, though not one of the machine.
SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "max_connections=300")


def find_initdb():
    """The newest of Debian's versions, which are not on PATH; else the one on PATH; else None."""
    installed = glob.glob("/usr/lib/postgresql/*/bin/initdb")
    return max(installed, key=lambda path: float(Path(path).parts[4]), default=None) or shutil.which("initdb")


def find_pgbouncer():
    """Debian's is on root's PATH only."""
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


def _free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class PostgresServer:
    """Keeps its log in `folder`, and its data too unless started by root."""

    def __init__(self, folder):
        initdb = find_initdb()
        if initdb is None:
            raise FileNotFoundError("PostgreSQL is not installed: initdb was not found")
        self._programs = Path(initdb).resolve().parent
        self._folder = Path(folder).resolve()
        self._folder.mkdir(parents=True, exist_ok=True)
        self.log = self._folder / "postgres.log"
        self.port = _free_port()
        self.url = self._url_of("postgres")
        self._process = None
        self._account = {}
        if os.geteuid() == 0:
            self._leave_root()
        self._data = self._folder / "data"

    def _leave_root(self):
        """PostgreSQL refuses to run as root, and another user may be unable to reach `folder`."""
        nobody = pwd.getpwnam("nobody")
        self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._folder = Path(tempfile.mkdtemp(prefix="wf-postgres-", dir="/tmp"))
        os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def start(self):
        if not (self._data / "PG_VERSION").exists():
            self._create_data()
        settings = [f"--{setting}" for setting in (*SETTINGS, f"port={self.port}")]
        self._process = self._launch("postgres", "-D", self._data, *settings)
        _wait_until_ready(self._process, self.url, self.log)
        return self

    def stop(self, crash=False):
        """With `crash` there is no orderly shutdown, so the next start has to recover."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def new_database(self):
        name = f"wf_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self._url_of(name)

    def drop_connections(self):
        """End every session that `wf` has open. Returns how many there were."""
        return len(self.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'wf'"))

    def execute(self, sql):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc):
        self.stop()

    def _url_of(self, database):
        return f"postgresql://wf:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _create_data(self):
        password_file = self._folder / "password"
        password_file.write_text(PASSWORD)
        password_file.chmod(0o644)
        options = ("--username=wf", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
        if self._launch("initdb", "-D", self._data, f"--pwfile={password_file}", *options).wait() != 0:
            raise RuntimeError(f"initdb failed:\n{self.log.read_text()}")

    def _launch(self, program, *arguments):
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [self._programs / program, *arguments],
                cwd=self._folder,
                env={"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._account,
            )


class PgBouncer:
    """A pooler in front of a running `server`, whose folder and log it shares."""

    def __init__(self, server):
        self._server, self.port = server, _free_port()

    def new_database(self):
        return self._through(self._server.new_database())

    def __enter__(self):
        server = self._server
        users, settings = server._folder / "pgbouncer-users", server._folder / "pgbouncer.ini"
        users.write_text(f'"wf" "{PASSWORD}"\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\npool_mode = transaction\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            f"unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {users}\n"
            "server_login_retry = 0\nserver_idle_timeout = 10\n"
        )
        for file in (users, settings):
            file.chmod(0o644)
        self._process = server._launch(find_pgbouncer(), settings)
        _wait_until_ready(self._process, self._through(server.url), server.log)
        return self

    def __exit__(self, *exc):
        self._process.kill()
        self._process.wait()

    def _through(self, url):
        return url.replace(f":{self._server.port}/", f":{self.port}/")


def _wait_until_ready(process, url, log):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return
        time.sleep(0.03)
    process.send_signal(signal.SIGQUIT)
    process.wait()
    raise RuntimeError(f"{process.args[0]} did not start:\n{log.read_text()}")
