"""A session's log in memory, and its way into storage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from chinwag.core.history import History, SessionHead, Tally
from chinwag.core.log import Entry


class Journal:
    """A write that was interrupted stays pending and goes out with the next, so stopping a turn loses nothing."""

    def __init__(self, head: SessionHead, entries: Iterable[Entry], history: History | None) -> None:
        self.head = head
        self.entries = list(entries)
        self._history = history
        self._ids = {entry.id for entry in self.entries}
        self._unsaved: list[Entry] = []
        self._tallies: list[Tally] = []

    def count(self, figures: Mapping[str, float]) -> None:
        """The figures are saved by the next `write`."""
        self._tallies.append(Tally(figures))

    def add(self, *entries: Entry) -> None:
        """Once for each id. They are saved by the next `write`."""
        for entry in entries:
            if entry.id not in self._ids:
                self._ids.add(entry.id)
                self.entries.append(entry)
                self._unsaved.append(entry)

    async def write(self, *entries: Entry) -> None:
        self.add(*entries)
        sent, tallies = self._unsaved[:], self._tallies[:]
        if self._history is None or not (sent or tallies):
            return
        refused = await self._history.append(self.head, sent, tallies)
        saved = {each.id for each in sent} | {each.id for each in tallies}
        self._unsaved = [entry for entry in self._unsaved if entry.id not in saved]
        self._tallies = [tally for tally in self._tallies if tally.id not in saved]
        if refused:
            self.entries = [entry for entry in self.entries if entry.id not in refused]

    async def read_all(self) -> list[Entry]:
        return await self._history.read_log(self.head.session_id) if self._history else self.entries

    async def figures(self) -> dict[str, float]:
        totals = defaultdict(float, await self._history.get_figures(self.head.session_id) if self._history else {})
        for tally in self._tallies:
            for name, amount in tally.figures.items():
                totals[name] += amount
        return totals
