"""Markdown for a terminal, while it is still being written."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Markdown, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# With HTML on, rich would drop the `<String>` of `List<String>`.
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
PREVIEW_CHARACTERS = 4000


def printable(text: str) -> str:
    """The text without anything that a terminal would obey."""
    return CONTROLS.sub("", text)


class _Code(CodeBlock):
    """With no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(TableElement):
    """Wraps a long word, which rich would cut short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "table_open": _Table}


@dataclass(frozen=True)
class Rendered:
    markdown: str
    last_lines: int = 0
    """Show only this many. A live display cannot take back what has scrolled away."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        document = _Markdown("", hyperlinks=False)  # a hyperlink would hide where it leads
        document.parsed = PARSER.parse(printable(self.markdown))
        for token in (child for block in document.parsed for child in block.children or ()):
            if token.type == "softbreak":  # in chat, a new line is meant as one
                token.type = "hardbreak"
        lines = console.render_lines(document, options.update(height=None), pad=False)
        filled = [number for number, line in enumerate(lines) if any(segment.text.strip() for segment in line)]
        for line in lines[filled[0] : filled[-1] + 1][-self.last_lines :] if filled else ():
            yield from (Segment(printable(segment.text), segment.style) for segment in line)
            yield Segment.line()


class GrowingReply:
    """Parts a draft into finished blocks, each printed once, and the open end, which alone is redrawn."""

    def __init__(self) -> None:
        self._printed = ""
        self._open = ""
        self._next_look = 0

    def advance(self, draft: str, *, whole: bool = False) -> list[RenderableType]:
        """What can now be printed for good. With `whole`, all that is left."""
        finished: list[RenderableType] = []
        if not draft.startswith(self._printed):
            self._printed, self._next_look = "", 0
            finished.append("[dim]The reply starts again.[/]")
        rest = draft[len(self._printed) :]
        block = (rest if whole else self._finished_blocks(rest)).rstrip()
        self._printed += block
        self._open = rest[len(block) :]
        return [*finished, Rendered(block)] if block else finished

    def preview(self, lines: int) -> RenderableType:
        text = self._open.lstrip("\n")
        if len(text) > PREVIEW_CHARACTERS:
            # A fence's or a table's first lines say how to draw the rest.
            head = "".join(text[:1000].splitlines(keepends=True)[:2])
            tail = text[-PREVIEW_CHARACTERS + 1000 :]
            text = head + (tail.partition("\n")[2] or tail)
        return Rendered(text, max(1, lines))

    def _finished_blocks(self, text: str) -> str:
        if len(text) < self._next_look:
            return ""
        lines = text.split("\n")[:-1]  # half a line may yet turn out to belong to the block before it
        tokens = PARSER.parse(printable("\n".join(lines)))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        finished = "\n".join(lines[: starts[-1]]) if starts else ""
        # One long block is parsed again only when it has grown by a share, which keeps the total work linear.
        left = len(text) - len(finished)
        self._next_look = left + left // 8 if left > PREVIEW_CHARACTERS else 0
        return finished
