"""Progress on a terminal: finished nodes scroll by, and running ones stay below with their time, tool and spend."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from wf.cli.narration import Line, tool_title
from wf.cli.printing import STATE_COLOURS, harmless
from wf.cli.progress import Progress
from wf.providers.protocol import Meter
from wf.records import wording
from wf.records.calls import CALL_COUNTED, CALL_ENDED, NO_ESTIMATE, Call, Estimate
from wf.records.events import EXECUTION_EVENT_TYPES, Event, path_of
from wf.records.labels import is_item_row
from wf.records.totals import Tally

MOST_ROWS = 16


@dataclass
class Running:
    label: str
    began: float = field(default_factory=time.monotonic)
    doing: str = ""
    meters: list[Meter] = field(default_factory=list)
    ended: Estimate = NO_ESTIMATE
    """Of its calls that have ended."""
    under_way: Estimate = NO_ESTIMATE

    def spend(self) -> str:
        """What has been counted so far."""
        tally = Tally()
        for meter in self.meters:
            part = Tally()
            part.tokens, part.cost = dict(meter.tokens or {}), meter.cost_usd
            tally.add(part)
        return wording.spend(tally, self.ended.plus(self.under_way))


class LiveProgress(Progress):
    def __init__(self, root_id: str) -> None:
        super().__init__(root_id)
        self.asks_questions = sys.stdin.isatty()
        self._running: dict[tuple[str, str], Running] = {}
        self._spinner = Spinner("dots", style="cyan")
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(
            console=self._console,
            transient=True,
            refresh_per_second=8,
            redirect_stdout=False,
            get_renderable=self._table,
        )

    def __enter__(self) -> Progress:
        self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.clear()
        with suppress(OSError):
            self._live.stop()

    def event(self, event: Event) -> None:
        key, kind = (event["workflow_run_id"], path_of(event)), event["event_type"]
        if kind == "node_started" and not is_item_row(event):
            self._running[key] = Running(self.label(*key))
        elif kind in EXECUTION_EVENT_TYPES.values():
            self._running.pop(key, None)
        elif kind in (CALL_COUNTED, CALL_ENDED) and (running := self._running.get(key)):
            running.under_way = Call.from_event(event["data"]).estimate
            if kind == CALL_ENDED:
                running.ended, running.under_way = running.ended.plus(running.under_way), NO_ESTIMATE
        elif kind == "provider_event" and key in self._running:
            said = event["data"]["event"]
            if said["type"] in ("tool_call", "tool_call_update"):
                self._running[key].doing = tool_title(said) if said["type"] == "tool_call" else ""
        super().event(event)

    def metering(self, run_id: str, path: str, meter: Meter) -> None:
        if running := self._running.get((run_id, path)):
            running.meters.append(meter)

    def write(self, line: Line) -> None:
        if line.word != "started" or line.detail:
            word = (f"{line.word:<10}", STATE_COLOURS.get(line.word, "dim"))
            with suppress(OSError):
                self._console.print(Text.assemble(word, harmless(line.rest())), soft_wrap=True)

    def _table(self) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        for _ in range(5):
            table.add_column(no_wrap=True)
        running = list(self._running.values())
        for each in running[:MOST_ROWS]:
            elapsed = wording.duration(max(time.monotonic() - each.began, 1) * 1000)
            cells = (elapsed, each.spend(), harmless(each.doing))
            table.add_row(self._spinner, Text(harmless(each.label)), *(Text(cell, "dim") for cell in cells))
        if len(running) > MOST_ROWS:
            table.add_row("", Text(f"and {len(running) - MOST_ROWS} more", "dim"))
        return table
