"""A node's output: kept in its row when small, and in a spill file, never in memory, when large.

Spill files lie among the artifacts, which agents read. One with a secret in it is masked, and the vault has it exactly.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from wf.engine.base.failures import NodeError
from wf.engine.base.masking import unsealed_event
from wf.errors import WfError
from wf.host.files.folders import SPILLS, RunFolders, run_folders
from wf.host.files.vault import Vault
from wf.host.files.writing import open_beneath, write_beneath
from wf.host.secrets import Masker
from wf.language.plan import FieldPaths, Json
from wf.language.values import canonical
from wf.records.events import NODE_EVENT_TYPES, Event
from wf.records.node_states import STATE_AFTER
from wf.records.serializer import OUTPUT_CAP, preview
from wf.store.ids import new_id
from wf.store.rows import RunRow
from wf.store.store import Store

ABSENT: Any = object()
"""No structured value. JSON's null is a real one."""
CHUNK_BYTES = 1 << 20
OUTPUT_LIMIT = 256 << 20
MASKED_SPILL = ".masked.nodeoutput"
_DIGEST_IN_A_PREVIEW = re.compile(r"sha256 ([0-9a-f]{64})\]\Z")


class Output(NamedTuple):
    text: str
    """Only a preview if `size` is set."""
    structured: Json = ABSENT
    paths: FieldPaths | None = None
    size: int | None = None
    spill: str | None = None
    private: str | None = None
    """The file with the exact text, if `spill` is masked."""
    masker: Masker | None = None
    """For a reader, if an earlier wf may have left secrets in `spill`."""

    def whole_file(self) -> str:
        """The spill file, once it is known to be complete."""
        self._open_spill().close()
        return str(self.private or self.spill)

    def _open_spill(self) -> BinaryIO:
        """It lies among the artifacts, where an agent could have put a link in its place."""
        root, folder, name = (self.spill or "").rpartition(f"/{SPILLS}/")
        with suppress(OSError):
            file = open_beneath(*os.path.split(self.private)) if self.private else open_beneath(root, folder + name)
            # A masked spill has another size, and gets its name only once it is whole.
            if os.fstat(file.fileno()).st_size == self.size or (name.endswith(MASKED_SPILL) and not self.private):
                return file
            file.close()
        raise WfError(
            "output_lost",
            f"The file with the whole output ({self.size} bytes) is missing or incomplete:"
            f" {self.private or self.spill}. Run its node again (`wf resume RUN --from NODE`).",
        )

    def chunks(self) -> Iterator[bytes]:
        if self.size is None:
            yield self.text.encode(errors="replace")
            return
        with self._open_spill() as file:
            chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
            yield from self.masker.mask_chunks(chunks) if self.masker else chunks

    def whole_text(self) -> str:
        return self.text if self.size is None else b"".join(self.chunks()).decode()

    def value(self) -> Json:
        return self.whole_text() if self.structured is ABSENT else self.structured

    def to_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"text": self.text}
        if self.structured is not ABSENT:
            record["structured"] = self.structured
        if self.paths is not None:
            record["declaredOutputPaths"] = [list(path) for path in self.paths]
        if self.size is not None:
            record["persisted"] = {"text": self.text, "truncated": True, "originalBytes": self.size}
            if self.spill is not None:
                record["persisted"]["spillPath"] = self.spill
        return record


EMPTY = Output("")


class Nothing(str):
    """The empty text of a skipped node, a first iteration or an absent field. No node gave it, so it is no mistake."""


NO_VALUE = Nothing()


def too_much_output() -> NodeError:
    return NodeError("output_contract", "The output is over the limit of 256 MiB. Write it to $ARTIFACTS_DIR instead.")


def json_output(value: Json, paths: FieldPaths | None = None) -> Output:
    return Output(canonical(value), value, paths)


def output_of_row(data: Mapping[str, Any], folders: RunFolders) -> Output:
    paths = data.get("declared_output_paths")
    output = Output(
        data.get("node_output", ""),
        data.get("structured_output", ABSENT),
        None if paths is None else tuple(map(tuple, paths)),
    )
    if not data.get("node_output_truncated"):
        return output
    # By name, not by the recorded path: the run may have moved to another home.
    recorded = data.get("node_output_spill_path")
    spill = recorded and f"{folders.spills}/{os.path.basename(recorded)}"
    # Only an unsealed row names the digest.
    named = _DIGEST_IN_A_PREVIEW.search(output.text) if spill and spill.endswith(MASKED_SPILL) else None
    private = f"{folders.vault}/{named[1]}" if named else None
    return output._replace(size=data.get("node_output_original_bytes", -1), spill=spill, private=private)


class Spills(NamedTuple):
    """Where a run's large outputs go."""

    folders: RunFolders
    vault: Vault


def capped(output: Output, spills: Spills, path: str) -> Output:
    """The same output, spilled if it is over the cap."""
    if output.size is not None or len(output.text) * 4 <= OUTPUT_CAP:
        return output
    return stored(output.chunks, spills, path)._replace(structured=output.structured, paths=output.paths)


def stored(read: Callable[[], Iterable[bytes]], spills: Spills, path: str) -> Output:
    """An output made of the UTF-8 chunks that `read` gives."""
    chunks = iter(read())
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) > OUTPUT_CAP:
            break
    else:
        return Output(head.decode())
    stem = f"{spills.folders.spills}/{re.sub(r'[^A-Za-z0-9_.-]', '_', path)[-150:]}.{new_id()[:13]}"
    try:
        if spills.vault.masker.occurs_in(read()):
            return _spill_masked(read, spills, stem + MASKED_SPILL)
        size, digest = _write_spill(spills.folders, spill := f"{stem}.nodeoutput", chain([head], chunks))
    except OSError:
        # With nowhere to spill, the row keeps it all: that is slower, but a shortened value would be wrong.
        return Output(b"".join(read()).decode())
    return Output(preview(head, size, digest), size=size, spill=spill)


def _spill_masked(read: Callable[[], Iterable[bytes]], spills: Spills, spill: str) -> Output:
    """Its preview is masked before it is cut, so that no secret is cut in half."""
    folders, vault = spills
    digest = vault.put_file(read())
    private = f"{vault.folder}/{digest}"
    _write_spill(folders, spill, vault.masker.mask_chunks(read()))
    with open_beneath(folders.artifacts, f"{SPILLS}/{os.path.basename(spill)}") as file:
        head, size = file.read(OUTPUT_CAP), os.path.getsize(private)
    return Output(preview(head, size, digest), size=size, spill=spill, private=private)


def _write_spill(folders: RunFolders, spill: str, chunks: Iterable[bytes]) -> tuple[int, str]:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    return write_beneath(folders.artifacts, f"{SPILLS}/{os.path.basename(spill)}", hashed()), digest.hexdigest()


Value: TypeAlias = Output | Json
"""A whole output stays an `Output` for as long as possible, since it may be too large to load."""


def as_text(value: Value) -> str:
    return value.whole_text() if isinstance(value, Output) else canonical(value)


def as_json(value: Value) -> Json:
    return value.value() if isinstance(value, Output) else value


class Session(NamedTuple):
    provider: str
    id: str


class Turn(NamedTuple):
    """An agent's answer."""

    output: Output
    session: Session | None


def folders_of(home: str, row: RunRow) -> RunFolders:
    return run_folders(home, row.project, row.id, row.root_id)


def last_row(store: Store, run_id: str, path: str, vault: Vault | None = None) -> Event | None:
    """Masked, unless the run's vault is given."""
    event = store.log.last(run_id, tuple(NODE_EVENT_TYPES), path, as_stored=vault is not None)
    return unsealed_event(event, vault) if event and vault else event


def output_at(store: Store, home: str, row: RunRow, path: str, vault: Vault | None = None) -> Output | None:
    """None unless the node's last row says that it completed."""
    event = last_row(store, row.id, path, vault)
    if event is None or STATE_AFTER[event["event_type"]] != "completed":
        return None
    return output_of_row(event["data"], folders_of(home, row))


def result_of(store: Store, home: str, row: RunRow, vault: Vault | None = None) -> Output:
    path = row.document["metadata"].get("result_node")
    output = output_at(store, home, row, path, vault) if path else None
    return EMPTY if output is None else output
