"""Ways to get the comparison of traces wrong, each planted in this process only. The random cases must notice each."""

from wf.engine.execute import judging
from wf.records.traces import differences


def _comparing(compare):
    return lambda monkeypatch: monkeypatch.setattr(judging, "differences", compare)


def _ignoring(*prefixes):
    return _comparing(lambda *traces: [name for name in differences(*traces) if not name.startswith(prefixes)])


def _only_shared_names(recorded, present):
    return [
        name for name in differences(recorded, present) if name.startswith("--") or name in {*recorded} & {*present}
    ]


def _with_a_session_as_always_new(recorded, present):
    return differences(recorded, {**present, "session": "new"} if "session" in present else present)


FAULTS = {
    "ignore the definition": _ignoring("definition"),
    "ignore the nodes inside": _ignoring("nodes inside"),
    "ignore a loop's test": _ignoring("check"),
    "ignore the model": _ignoring("model"),
    "ignore the config's env": _ignoring("config env"),
    "ignore inputs": _ignoring("$INPUTS."),
    "ignore outputs that are read": _ignoring("$n"),
    "ignore files": _ignoring("files of"),
    "ignore the session": _ignoring("session"),
    "ignore a rewind": _ignoring("--rewind"),
    "ignore names that came or went": _comparing(_only_shared_names),
    "take every session for a new one": _comparing(_with_a_session_as_always_new),
}
