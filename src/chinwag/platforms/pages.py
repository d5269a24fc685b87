"""What a reply should look like: its text, small print and buttons as pages."""

import re
from collections.abc import Callable, Sequence

from chinwag.core.platform import Button
from chinwag.platforms.canvas import Page
from chinwag.platforms.markdown import map_prose

SMALL_PRINT_CHARACTERS = 400
SMALL_PRINT_LINES = 6
MARKUP = re.compile(r"[\\*\[~|]|\b_|_\b")


class DraftPages:
    """Paginates a growing draft, leaving alone the pages that it has grown past."""

    def __init__(self, paginate: Callable[[str], list[str]]) -> None:
        self._paginate = paginate
        self._draft = self._settled_source = ""
        self._settled: list[str] = []
        self._open: list[str] = []

    def of(self, draft: str) -> list[str]:
        if draft != self._draft:
            if not draft.startswith(self._settled_source):
                self._settled_source, self._settled = "", []
            count = len(self._open)
            self._draft, self._open = draft, self._paginate(draft[len(self._settled_source) :])
            if len(self._open) > max(count, 2):
                self._settle()
        return self._settled + self._open

    def _settle(self) -> None:
        # Pages are converted text, so where one starts in the draft is a guess, which paginating from there checks.
        start = self._draft.rfind(self._open[-2][:80], len(self._settled_source))
        if start > 0 and self._paginate(self._draft[start:]) == self._open[-2:]:
            self._settled_source = self._draft[:start]
            self._settled, self._open = self._settled + self._open[:-2], self._open[-2:]


def lay_out(texts: Sequence[str], small_print: Sequence[str], buttons: Sequence[Button]) -> list[Page]:
    """Small print and buttons go under the last page."""
    if not texts and not small_print:
        return []
    *earlier, last = texts or [""]
    return [*map(Page, earlier), Page(last, _shorten(small_print), tuple(buttons))]


def as_markdown(lines: Sequence[str]) -> str:
    """Plain lines as paragraphs that show as they were written."""
    return map_prose("\n\n".join(lines), lambda prose: MARKUP.sub(r"\\\g<0>", prose))


def _shorten(lines: Sequence[str]) -> tuple[str, ...]:
    """The newest lines, of which the longest are cut until all fit."""
    kept = list(dict.fromkeys(" ".join(line.split()) for line in lines))[-SMALL_PRINT_LINES:]
    room, shown = SMALL_PRINT_CHARACTERS, {}
    for index, line in enumerate(sorted(kept, key=len)):
        share = room // (len(kept) - index)
        shown[line] = line if len(line) <= share else line[: share - 1] + "…"
        room -= len(shown[line])
    return tuple(shown[line] for line in kept)
