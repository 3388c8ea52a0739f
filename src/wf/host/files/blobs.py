"""Files by the hash of their content, in the folder or bucket that WF_ARTIFACTS_URL names. Everything here blocks."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

from wf.errors import RefusedError, WfError, missing_extra
from wf.host.files.writing import write_atomically

CHUNK_BYTES = 1 << 20
UNAVAILABLE = "artifacts_unavailable"


class Blobs:
    def __init__(self) -> None:
        url = os.environ.get("WF_ARTIFACTS_URL", "")
        if not os.path.isabs(url) and "://" not in url:
            raise RefusedError(
                "missing_setting",
                "Set WF_ARTIFACTS_URL to the place where the cluster keeps its files: the absolute path of a shared"
                " folder, or a URL such as s3://bucket/wf.",
            )
        try:
            import fsspec
        except ImportError as error:
            raise missing_extra("A cluster", "temporalio", "fsspec") from error
        try:
            # Other machines write here, so a remembered listing would be wrong.
            self._fs, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise RefusedError("bad_artifacts_url", f"Cannot use WF_ARTIFACTS_URL: {error}.") from error
        self._root = root.rstrip("/")

    def check(self) -> None:
        """Raises WfError unless files can be written here."""
        self._upload(io.BytesIO())

    def put_bytes(self, content: bytes) -> str:
        return self.put(io.BytesIO(content))

    def put(self, file: io.BufferedIOBase) -> str:
        """Returns the hash of what was stored, which a file that is still being written may have outgrown."""
        digest = hash_of(file)
        with _explained():
            if self._fs.exists(self._path(digest)):
                return digest
        file.seek(0)
        return self._upload(file)

    def get_bytes(self, digest: str) -> bytes:
        return b"".join(self.chunks(digest))

    def get(self, digest: str, path: str, executable: bool = False) -> None:
        write_atomically(path, self.chunks(digest), 0o777 if executable else 0o666)

    def _upload(self, file: io.BufferedIOBase) -> str:
        draft, hasher = f"{self._root}/drafts/{os.urandom(12).hex()}", hashlib.sha256()
        with _explained():
            self._fs.makedirs(f"{self._root}/drafts", exist_ok=True)
            with self._fs.open(draft, "wb") as stored:
                while chunk := file.read(CHUNK_BYTES):
                    hasher.update(chunk)
                    stored.write(chunk)
            path = self._path(hasher.hexdigest())
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._fs.mv(draft, path)
        return hasher.hexdigest()

    def chunks(self, digest: str) -> Iterator[bytes]:
        hasher = hashlib.sha256()
        with _explained():
            if not self._fs.exists(self._path(digest)):
                advice = "Every machine must name the same place"
                raise WfError("artifact_lost", f"WF_ARTIFACTS_URL has no file {self._path(digest)}. {advice}.")
            with self._fs.open(self._path(digest), "rb") as stored:
                while chunk := stored.read(CHUNK_BYTES):
                    hasher.update(chunk)
                    yield chunk
        if hasher.hexdigest() != digest:
            raise WfError("artifact_lost", f"The file {self._path(digest)} in WF_ARTIFACTS_URL is damaged.")

    def _path(self, digest: str) -> str:
        return f"{self._root}/blobs/{digest[:2]}/{digest}"


def hash_of(file: io.BufferedIOBase) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except WfError:
        raise
    except Exception as error:  # Each of fsspec's back ends raises its own client's errors.
        raise WfError(UNAVAILABLE, f"Cannot use WF_ARTIFACTS_URL: {error}.") from error
