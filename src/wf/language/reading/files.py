"""Reads a workflow file and those that it includes, each once."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress

from wf.language import limits
from wf.language.diagnostics import Findings, Reporter, did_you_mean, listed, similar_names
from wf.language.discovery import stem
from wf.language.documents import Document, UnreadableError, Where
from wf.language.inputs import read_inputs
from wf.language.library import Dialect, Library, Wanted
from wf.language.loading import decode, parse_document, report_misreads, report_unreadable
from wf.language.parsing.size_check import too_many_nodes
from wf.language.places import display_path
from wf.language.plan import Json
from wf.language.reading.drafts import DraftFile, DraftNode
from wf.language.reading.graphs import count_nodes, read_graph
from wf.language.reading.unsupported import without_unsupported_workflow_keys
from wf.language.syntax.kinds import keys_of
from wf.language.syntax.validation import describe_value, validate
from wf.language.syntax.workflow import Workflow, WorkflowBasics

# In the archon dialect any other malformed key is dropped with a warning.
_VITAL_KEYS = frozenset(
    {"nodes", "dialect", "budget", "container", "deprecated", "evidence_policy", "returns", "outcome_field"}
    | {"on", "notify"}  # What is left of a malformed trigger or notifier would fire at other times than was meant.
)
# Archon has announced that a release after this one removes them.
_ARCHONS_DEFAULTS = "https://github.com/coleam00/Archon --ref v0.10.0"
_SPLIT_IT = "use `fan_out`, or split it into child workflows"


class FileReader:
    def __init__(self, library: Library, findings: Findings, home: str) -> None:
        self.library, self.findings, self.home = library, findings, home
        self._read: dict[str, DraftFile | None] = {}
        self._open: list[str] = []

    def read(self, path: str) -> DraftFile | None:
        """None if the file is too broken to check further."""
        if path not in self._read:
            self._open.append(path)
            self._read[path] = self._read_file(path)
            self._open.pop()
        return self._read[path]

    @property
    def asks_for_container(self) -> bool:
        """Whether any file that has been read does."""
        return any(file.keys.get("container", {}).get("enabled") for file in self._read.values() if file)

    def _read_file(self, path: str) -> DraftFile | None:
        document = self._parse(path)
        if document is None:
            return None
        raw, where = document.tree.value, Where(document)
        dialect: Dialect = raw["dialect"] if raw.get("dialect") in ("wf", "archon") else self.library.dialect(path)
        report = Reporter(self.findings, lenient=dialect == "archon")
        report_misreads(report, document)
        keys = _read_keys(raw, where, report)
        graph = read_graph(keys.get("nodes", ()), where.at("nodes"), report, lambda node: self._include(node, report))
        if graph.size > limits.NODES:
            report.error(where.key("nodes"), "limit", limits.TOO_MANY_NODES, _SPLIT_IT)
            return None
        if "returns" in keys and keys["returns"] not in graph.nodes:
            message = f"`returns` names `{keys['returns']}`, but there is no such top-level node"
            fix = report.suggest(keys["returns"], graph.nodes, "name the id of a node that is not in a loop's body")
            report.error(where.at("returns"), "unknown_node", message, fix)
        inputs = read_inputs(keys.get("inputs", {}), where.at("inputs"), report)
        name = keys.get("name", "").strip() or stem(path).strip("<>")
        return DraftFile(path, name, dialect, keys, inputs, graph, where, report)

    def _parse(self, path: str) -> Document | None:
        report = Reporter(self.findings)
        try:
            document = parse_document(path, self.library.read(path), self.home)
        except UnreadableError as error:
            report_unreadable(report, path, error)
            return None
        raw, where = document.tree.value, Where(document)
        if not isinstance(raw, dict):
            found = "the file is empty" if raw is None else f"this is {describe_value(raw)}"
            message = f"a workflow is a mapping with `nodes`, but {found}"
            report.error(where, "invalid_value", message, "start with `nodes:`, and list the steps below it")
        elif count_nodes(raw.get("nodes")) > limits.NODES or self._includes_too_much(raw.get("nodes"), path):
            report.error(where.key("nodes"), "limit", limits.TOO_MANY_NODES, _SPLIT_IT)
        else:
            return document
        return None

    def _includes_too_much(self, nodes: Json, path: str) -> bool:
        """Looks at the included files without parsing them, which for large ones takes many seconds."""
        targets = (node.get("include") for node in nodes if isinstance(node, dict)) if isinstance(nodes, list) else ()
        texts = []
        for name, uses in Counter(target.strip() for target in targets if isinstance(target, str)).items():
            with suppress(UnreadableError):
                if name and len(found := self.library.find("include", name, path)) == 1:
                    texts.append((decode(self.library.read(found[0])), uses))
        return too_many_nodes(texts)

    def _include(self, node: DraftNode, report: Reporter) -> DraftFile | None:
        name, where = node.keys["include"].strip(), node.where.at("include")
        found = self.library.find("include", name, where.document.path)
        if len(found) != 1:
            report.error(where, *lookup_problem(self.library, "include", name, found, where.document.path, report))
            return None
        if found[0] in self._open:
            chain = " -> ".join(map(os.path.basename, [*self._open[self._open.index(found[0]) :], found[0]]))
            report.error(where, "cycle", f"the includes form a cycle: {chain}", "remove one of them")
            return None
        room = limits.INCLUDE_DEPTH - len(self._open)
        target = self.read(found[0]) if room >= 0 else None
        if room < 0 or (target and target.graph.include_depth > room):
            message = f"includes are nested deeper than the limit of {limits.INCLUDE_DEPTH}"
            report.error(where, "limit", message, "include it from further up, or call it with `workflow:`")
            return None
        return target


def lookup_problem(
    library: Library, wanted: Wanted, name: str, found: list[str], origin: str, report: Reporter
) -> tuple[str, str, str]:
    """The code, message and fix for a name that does not stand for exactly one file."""
    noun = "workflow" if wanted == "include" else wanted
    if found:
        files = listed([display_path(path, report.findings.cwd) for path in found[:10]], "and")
        return f"ambiguous_{noun}", f"the {noun} `{name}` could be any of {files}", "use a name that only one has"
    if name.startswith("archon-") and noun != "script":
        fix = f"it ships with Archon: wf add {_ARCHONS_DEFAULTS} --path .archon/{noun}s/defaults"
    else:
        creations = {
            "command": f"create commands/{name}.md beside the workflow, or in .wf/"
            if not name.endswith(".md")
            else "leave out the `.md`",
            "script": f"create scripts/{name}.py or .ts beside the workflow, or in .wf/",
            "workflow": "put it beside this file or in .wf/workflows/; `wf list` shows the names",
        }
        rationed = report.findings.comparisons_left < 0
        known = [] if rationed else library.names(wanted, origin)
        report.findings.comparisons_left -= len(known)
        fix = did_you_mean(similar_names(name, known)) or creations[noun]
    return f"missing_{noun}", f"there is no {noun} `{name}`", fix


def _read_keys(raw: dict[str, Json], where: Where, report: Reporter) -> dict[str, Json]:
    if "steps" in raw and "nodes" not in raw:
        fix = "rename it to `nodes`, give each an `id`, and order them with `depends_on`"
        report.error(where.key("steps"), "misspelt_key", "a workflow lists `nodes`, not `steps`", fix)
        return {}
    raw = without_unsupported_workflow_keys(raw, where, report)
    # The full model takes a few milliseconds to build, which a plain file need not pay.
    model = WorkflowBasics if keys_of(WorkflowBasics).issuperset(raw) and "nodes" in raw else Workflow
    keys = validate(model, raw, where, report, droppable=keys_of(Workflow) - _VITAL_KEYS)
    if raw.get("budget") == {}:
        report.error(where.at("budget"), "invalid_value", "`budget` sets no ceiling", "add `max_work_units`, say")
    if isinstance(returns := keys.get("returns"), dict):
        return {**keys, "returns": returns["node"], "returns.outcome": returns.get("outcome")}
    return keys
