"""A real Gitea on a free loopback port, with one user, who has a token."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

from tests.support.programs import require
from tests.support.project import eventually

USER = "ada"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    def __enter__(self):
        installed = require("gitea")
        # Gitea refuses to run as root, and another user may be unable to reach pytest's folders, or the program.
        self._folder = Path(tempfile.mkdtemp(prefix="wf-gitea-", dir="/tmp"))
        self._account, self._server = {}, None
        try:
            self._install(installed)
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc):
        if self._server:
            self._server.kill()
            self._server.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def call(self, method, path, body=None):
        headers = {"Authorization": f"token {self.token}", "Content-Type": "application/json"}
        request = Request(f"{self.url}/api/v1/{path}", body and json.dumps(body).encode(), headers, method=method)
        with urlopen(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def _install(self, installed):
        shutil.copy(installed, self._folder / "gitea")
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        (self._folder / "app.ini").write_text(SETTINGS.format(port=port))
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "app.ini"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)

    def _start(self):
        self._run("migrate")
        details = ("--username", USER, "--email", f"{USER}@example.invalid", "--random-password", "--access-token")
        self.token = self._run("admin", "user", "create", *details, "--must-change-password=false").split()[-1]
        with (self._folder / "web.log").open("w") as log:
            self._server = self._launch("web", output=log)
        eventually(self._is_ready, seconds=120)

    def _is_ready(self):
        assert self._server.poll() is None, (self._folder / "web.log").read_text()
        with suppress(OSError):
            return self.call("GET", "version")

    def _run(self, *args):
        process = self._launch(*args, output=subprocess.PIPE)
        said = process.communicate()[0]
        assert process.returncode == 0, said
        return said

    def _launch(self, *args, output):
        folder = self._folder
        return subprocess.Popen(
            [folder / "gitea", "--work-path", folder, "--config", folder / "app.ini", *args],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            **self._account,
        )
