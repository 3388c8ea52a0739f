"""The private files that hold what masking took out of a run's records.

They are named by the hash of their content, only their owner can read them, and they lie in WF_HOME, which sandboxes
hide. Those of a remote run also go to the cluster's file store, from which any machine fetches them when it needs them.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from wf.errors import WfError
from wf.host.files.blobs import Blobs
from wf.host.files.folders import vault_folder
from wf.host.files.writing import write_atomically
from wf.host.secrets import Fingerprint, Masker
from wf.store.rows import RunRow

A_FILE = "file"
"""Stands as the variable of a secret that is the name of a private file."""


class Vault:
    """Of one top-level run and those under it. Its masker knows each secret that the run has had, in any shell."""

    def __init__(self, home: str, row: RunRow, masker: Masker) -> None:
        self.masker, self._root_id, self._is_remote = masker, row.root_id, row.is_remote
        self.folder = vault_folder(home, row.root_id)
        self.is_in_use = False
        """Whether some text that went through this process has had a secret in it."""
        self._fingerprints, self._noted = f"{self.folder}/fingerprints", set[str]()
        self.recall_fingerprints()

    def put(self, fields: Mapping[str, Any]) -> str:
        """Returns their name, which says nothing about them."""
        text = json.dumps(fields)
        secrets = {key: sorted(names) for key, names in self.masker.secrets.items() if json.dumps(key)[1:-1] in text}
        return self._keep([json.dumps({"salt": os.urandom(16).hex(), "secrets": secrets, "fields": fields}).encode()])

    def get(self, name: str) -> dict[str, Any]:
        with open(self._fetched(name), "rb") as file:
            entry = json.load(file)
        for secret, names in entry["secrets"].items():
            self.masker.add(secret, names)
            if A_FILE in names and self._is_remote:
                self._fetched(secret)
        self.is_in_use = True
        return dict(entry["fields"])

    def put_file(self, chunks: Iterable[bytes]) -> str:
        """Returns its SHA-256. That is a secret from now on, since it would confirm a guess at the content."""
        name = self._keep(chunks)
        self.masker.add(name, [A_FILE])
        return name

    def note_fingerprints(self) -> None:
        """With these, a process that lacks the secrets masks them too, as it reads a log, answers or goes on."""
        secrets = self.masker.secrets
        if new := secrets.keys() - self._noted:
            fingerprints = (Fingerprint.of(each, self._root_id, " ".join(sorted(secrets[each]))) for each in new)
            lines = "".join(f"\n{json.dumps(each)}" for each in fingerprints)
            try:
                os.makedirs(self.folder, mode=0o700, exist_ok=True)
                with open(os.open(self._fingerprints, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
                    file.write(lines)
            except OSError as error:
                raise self._unwritable(error) from error
            self._noted |= new

    def recall_fingerprints(self) -> None:
        self.masker.look_out_for(self._stored_fingerprints())

    def _stored_fingerprints(self) -> Iterator[Fingerprint]:
        with suppress(OSError), open(self._fingerprints) as file:
            for line in file:
                with suppress(ValueError):  # A kill may have torn one.
                    yield Fingerprint(*json.loads(line))

    def _keep(self, chunks: Iterable[bytes]) -> str:
        draft = f"{self.folder}/draft-{os.urandom(8).hex()}"
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            write_atomically(draft, chunks, 0o600)
            with open(draft, "rb") as file:
                os.fsync(file)  # The record that names it may outlast a power cut.
                name = hashlib.file_digest(file, "sha256").hexdigest()
                os.replace(draft, f"{self.folder}/{name}")
                if self._is_remote:
                    file.seek(0)
                    Blobs().put(file)
        except OSError as error:
            raise self._unwritable(error) from error
        self.is_in_use = True
        return name

    def _fetched(self, name: str) -> str:
        path = f"{self.folder}/{os.path.basename(name)}"
        if os.path.isfile(path):
            return path
        if not self._is_remote:
            problem = f"Run {self._root_id[:8]} keeps values with secrets in them in {path}, which is missing"
            raise WfError("secrets_lost", f"{problem}. Put the file back, or start a new run.")
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        write_atomically(path, Blobs().chunks(name), 0o600)
        return path

    def _unwritable(self, error: OSError) -> WfError:
        return WfError("home_unwritable", f"Cannot write to {self.folder}: {error.strerror}.")
