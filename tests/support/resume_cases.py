"""One seeded story: run an editable flow, then edit it, break it and resume it a few times, checking every pass."""

import asyncio
import os
import random
import re
import shutil
import sys
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from unittest import mock

from tests.support.editable_flows import STEP, Flow
from tests.support.random_flows import PRICE, TOKENS, LedgerAgent
from tests.support.repository import Repository
from tests.support.rerun_model import Done, RerunModel
from wf.cli import run_command
from wf.language.places import find_places
from wf.providers import catalog
from wf.providers.protocol import AgentReply, ProviderError
from wf.runs.context import Context
from wf.runs.documents import run_document
from wf.runs.resume import Resumption, foresee_resume

CONTAINER_KINDS = ("loop_group", "workflow", "compose_fan_out", "compose_fan_out_instance")
GIT_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[maintenance]\nauto = false\n"


class StepAgent:
    """Does what a shell step would with the words of its prompt. Its key covers its model and its session."""

    capabilities = LedgerAgent.capabilities

    async def call(self, request, meter, emit):
        unit, *words = request.prompt.splitlines()[0].split()  # wf adds a note to a second attempt.
        turn = "" if "after:" not in request.prompt else "/x" if words[-1] == "after:" else "/xx"
        vars(meter).update(called=True, tokens=dict(TOKENS), cost_usd=PRICE, stop_reason="end_turn", turns=1)
        env = {**request.env, "AGENT": f"{request.model} {request.session}"}
        script = '. "$CASE/step.sh"; echo "$key"'
        process = await asyncio.create_subprocess_exec(
            "bash", "-c", script, "-", unit + turn, *words, cwd=request.cwd, env=env, stdout=asyncio.subprocess.PIPE
        )
        said, _ = await process.communicate()
        if process.returncode:
            raise ProviderError("auth", "told to fail")
        text, key = said.decode().split()
        return AgentReply(text + "<promise>DONE</promise>" * (turn == "/xx"), key)


def in_this_process(arguments):
    # Not an AssertionError, so that a signal cannot pass for the discovery of a planted fault.
    if (code := run_command(arguments)) not in (0, 1, 3):
        raise RuntimeError(f"`wf {' '.join(arguments)}` exited with {code}")


class Site:
    """A checkout with one run of a flow in it. Its ledger lies beside it."""

    def __init__(self, folder, flow, command=in_this_process):
        self.folder, self.flow, self._command = folder, flow, command
        self.checkout = Repository.create(folder / "checkout")
        self.checkout.commit({"one": "1\n", "two": "2\n"})
        (folder / "step.sh").write_text(STEP)
        (folder / "ledger").touch()
        self.id = "last"

    def start(self):
        self.wf("run", "n0.yaml", *["--worktree"] * self.flow.has_worktree)
        with self._context() as context:
            self.id = context.find("last").id

    def wf(self, *arguments):
        with self._inside():
            self._command(list(arguments))

    def foresee(self, asked):
        with self._context() as context:
            return foresee_resume(context, context.find(self.id), asked)

    def approve_all(self):
        while pause := self._first_question():
            with open(self.folder / "ledger", "a") as ledger:
                ledger.write(f"{pause['message'].split()[0]} - approved 0 none\n")
            self.wf("approve", self.id, "--occurrence", pause["occurrence"])

    def _first_question(self):
        with self._context() as context:
            return next(iter(context.store.inbox.pending(self.id)), None)

    @property
    def row(self):
        with self._context() as context:
            return context.find(self.id)

    def ledger(self):
        return [Done(*line.split()) for line in (self.folder / "ledger").read_text().splitlines()]

    def events(self):
        """Of the run and all the runs under it."""
        with self._context() as context:
            ids = [row[0] for row in context.store.database.query("SELECT id FROM runs WHERE root_id = ?", (self.id,))]
            return [event for run_id in ids for event in context.store.log.read(run_id)]

    def outcome(self):
        """All that a completed run leaves behind."""
        with self._context() as context:
            row = context.find(self.id)
            document = run_document(context, row, verbose=True, events=False)
        assert row.status == "completed", row.document["metadata"]
        place = Repository(document["working_path"])
        [artifacts] = self.folder.parent.glob(f"home/**/artifacts/**/{self.id}")
        paths = [*place.path.glob("[ot]*"), *place.path.glob("new*"), *artifacts.glob("art_*")]
        own = {step.name for step in self.flow.top.body if not step.is_removed}
        return {
            "outputs": {each["nodeId"]: each.get("output") for each in document["nodes"] if each["nodeId"] in own},
            "files": {path.name: path.read_text() for path in paths},
            "git": self.flow.has_worktree and (place.git("log", "--format=%s %T"), place.status()),
        }

    @contextmanager
    def _inside(self):
        env = {"CASE": str(self.folder), "WF_HOME": str(self.folder.parent / "home"), "HOME": str(self.folder.parent)}
        agent = mock.patch.object(catalog, "_plugin", lambda name: StepAgent())
        with (
            mock.patch.dict(os.environ, {"PATH": os.environ["PATH"], **env}, clear=True),
            agent,
            chdir(self.checkout.path),
        ):
            yield

    @contextmanager
    def _context(self):
        with self._inside(), closing(Context(find_places(str(self.checkout.path)))) as context:
            yield context

    def save_flow(self):
        self.checkout.write(self.flow.files())


class Case:
    def __init__(self, folder, seed, command=in_this_process):
        self.folder, self.rng = Path(folder), random.Random(seed)
        self.folder.mkdir(exist_ok=True)
        (self.folder / ".gitconfig").write_text(GIT_CONFIG)
        self.flow, self._command = Flow(self.rng), command
        self.rewinds = self.rng.random() < 0.7
        self.model = RerunModel(self.flow, self.rewinds)
        self.site = Site(self.folder / "resumed", self.flow, command)
        self._seen = set()
        self._explained = set()
        """The steps that have been given a reason to run again since the run last completed."""

    def play(self):
        """Raises AssertionError if a property does not hold. Otherwise it leaves nothing behind."""
        self.site.save_flow()
        self._order_failure([f"{step.name}:w" for step in self.flow.top.body])
        self.site.start()
        self._finish_pass([], is_last=False)
        for left in reversed(range(self.rng.randint(1, 3))):
            self._resume(is_last=not left)
        self.model.check_none_is_stale()
        row, calls = self.site.row, [each for each in self.model.done if self._is_paid(each.unit)]
        assert row.status == "completed", row.document["metadata"]
        assert (row.totals or {}).get("total_cost_usd", 0) == PRICE * len(calls), "the total is not what was charged"
        if self.rewinds:
            self.compare_with_a_fresh_run()
        shutil.rmtree(self.folder)

    def compare_with_a_fresh_run(self):
        fresh = Site(self.folder / "fresh", self.flow, self._command)
        fresh.save_flow()
        fresh.start()
        fresh.approve_all()
        seen = {each.unit: each.key for each in self.site.ledger()}
        stale = [each.unit for each in fresh.ledger() if seen.get(each.unit) != each.key]
        assert not stale, f"{stale} last saw something else than in a fresh run"
        ours, theirs = self.site.outcome(), fresh.outcome()
        assert ours == theirs, f"it left {ours}, and a fresh run {theirs}"

    def _is_paid(self, unit):
        return self.model.step_of(unit).kind in ("agent", "loop")

    def _order_failure(self, units):
        """Not of a step whose failure is allowed, since that would rightly stand."""
        units = [unit for unit in units if "allow_failure" not in self.model.step_of(unit).keys]
        if units and self.rng.random() < 0.4:
            (self.site.folder / f"fail-{self.rng.choice(units).replace('/', '-')}").touch()

    def _resume(self, is_last):
        edits = [self.flow.edit() for _ in range(self.rng.choice([0, 1, 1, 1, 1, 2]))]
        first = self.rng.choice([step for step in self.flow.top.body if not step.is_removed])
        asked = Resumption(first.name if self.rng.random() < 0.1 else None, reload=True, rewind=self.rewinds)
        for kind, step in [*edits, *[("from", first)] * bool(asked.from_node)]:
            print(f"edit: {kind} of {step.name}", file=sys.stderr)
            self.model.note_edit(kind, step)
        self.site.save_flow()
        for order in self.site.folder.glob("fail-*"):
            order.unlink()
        if not is_last:
            self._order_failure(sorted({each.unit for each in self.model.done}))
        outlooks = self.site.foresee(asked)
        flags = ["--reload", *["--rewind"] * asked.rewind, *["--from", first.name] * bool(asked.from_node)]
        self.site.wf("resume", self.site.id, *flags)
        self._finish_pass(outlooks, is_last)

    def _finish_pass(self, outlooks, is_last):
        if is_last or self.rng.random() < 0.7:
            self.site.approve_all()
        events = self.site.events()
        new = [event for event in events if event["id"] not in self._seen]
        assert "Internal error" not in str([event["data"].get("error") for event in new])
        self._check_reasons(new)
        for done in self.site.ledger()[len(self.model.done) :]:
            if self.model.note(done):
                around = self.model.step_of(done.unit).chain
                assert self._explained.intersection(around), f"{done.unit} was given no reason"
        if self.site.row.status == "completed":
            self._explained.clear()
        _check_forecast(outlooks, events, self._seen)
        self._seen.update(event["id"] for event in new)

    def _check_reasons(self, events):
        for event in (each for each in events if each["event_type"] == "node_verified"):
            step = self.flow.steps[re.findall(r"n\d+", event["step_name"])[-1]]
            for reason in event["data"]["reasons"]:
                self.model.check_reason(step, reason)
                self._explained.add(step)


def _check_forecast(outlooks, events, earlier_ids):
    """What a dry resume said it would keep has not run, and what it said would run has not been replayed."""
    verdicts = {each.lineage[-1]: each.verdict for each in outlooks if each.entry}
    iterations = {}
    for event in events:
        data, node = event["data"], (event["workflow_run_id"], event["step_name"])
        if "loopPath" in (about := data.get("invocation") or data):
            iterations[node] = tuple(step["iteration"] for step in about["loopPath"])
        verdict = None if event["id"] in earlier_ids else verdicts.get((*node, iterations.get(node)))
        if event["event_type"] == "node_started" and data["node"]["kind"] not in CONTAINER_KINDS:
            assert verdict != "keep", f"{node[1]} ran, though the forecast was to keep it"
        elif event["event_type"] == "node_skipped_prior_success":
            assert verdict != "run", f"{node[1]} was kept, though the forecast was to run it"
