"""Cutting Markdown into messages, and telling its code from its prose."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

LINE = re.compile(r"[^\n]*\n|[^\n]+")
OPENING = re.compile(
    r"([ \t]{0,16}(?:(?:[-*+]|\d{1,3}[.)]) {1,4})?)(`{3,16}(?![^\n]*`)|~{3,16}(?!~))[ \t]*([\w+#.-]{1,24}(?!\S))?"
)
INLINE_CODE = re.compile(r"((?<![`\\])(`{1,16})(?!`).+?(?<!`)\2(?!`))")
TABLE_RULE = re.compile(r"(?=[^|]*\|)(?=[^-]*-)[ \t|:-]+\r?\n?\Z")
HEADING = re.compile(r"#{1,6} ")
BREAKS_IN_A_LINE = (re.compile(r".*(?:[.!?] |[。！？])"), re.compile(r".*\s"))
LAST_RESORT, BETWEEN_LINES, BETWEEN_BLOCKS = range(3)


class Segment(NamedTuple):
    kind: Literal["prose", "inline", "fence"]
    text: str  # code keeps its backticks


@dataclass(frozen=True, eq=False)
class _Fence:
    indent: str
    marker: str
    language: str


@dataclass(slots=True)
class _Line:
    text: str
    fence: _Fence | None = None  # the code block that it is part of
    opens: bool = False
    closes: bool = False
    repeat: str = ""  # what a page that starts here begins with: a fence, or a table's header
    rank: int = BETWEEN_LINES  # of a break before it

    @property
    def closer(self) -> str:
        """What a page that ends here ends with."""
        return f"{self.fence.indent}{self.fence.marker}\n" if self.fence and not self.closes else ""


def segments(markdown: str) -> Iterator[Segment]:
    """The text in order, in pieces that join up to it again. A fence that is not closed runs to the end."""
    for fence, lines in groupby(_lines(markdown), lambda line: line.fence):
        text = "".join(line.text for line in lines)
        if fence:
            yield Segment("fence", text)
            continue
        for index, piece in enumerate(INLINE_CODE.split(text)):
            if piece and index % 3 < 2:
                yield Segment("inline" if index % 3 else "prose", piece)


def map_prose(markdown: str, change: Callable[[str], str]) -> str:
    """Pass everything but code through `change`."""
    return "".join(change(text) if kind == "prose" else text for kind, text in segments(markdown))


def split(markdown: str, limit: int, size: Callable[[str], int] = len) -> list[str]:
    """Cut text at natural breaks into pages of at most `limit`, each with whole fences and its table's header.

    `size` is given one line at a time, with its newline, and is never less than its length. A cut depends only on the
    text up to where the page overflowed, so earlier pages stay the same as a draft grows.
    """
    lines = list(_lines(markdown.rstrip() + "\n"))
    if lines[-1].fence and not lines[-1].opens and lines[-1].fence.marker.startswith(lines[-1].text.strip()):
        lines[-1].text, lines[-1].closes = lines[-1].closer or lines[-1].text, True  # a closing fence, half written
    _rank_breaks(lines, lambda header: 3 * sum(map(size, LINE.findall(header))) <= limit)
    pages, start, offset = [], 0, 0
    while start < len(lines):
        page, start, offset = _take_page(lines, start, offset, limit, size)
        if page:
            pages.append(page)
    return pages


def _lines(markdown: str) -> Iterator[_Line]:
    fence = None
    for text in LINE.findall(markdown):
        if fence:
            bare = text.strip()
            closes = bare.startswith(fence.marker) and not bare.strip(fence.marker[0])
            closes = closes and text.index(bare) < len(fence.indent) + 4
            yield _Line(text, fence, closes=closes, repeat=f"{fence.marker}{fence.language}\n")
            fence = None if closes else fence
        elif opening := OPENING.match(text):
            fence = _Fence(re.sub(r"\S", " ", opening[1]), opening[2], opening[3] or "")
            yield _Line(text, fence, opens=True)
        else:
            yield _Line(text)


def _rank_breaks(lines: list[_Line], is_short: Callable[[str], bool]) -> None:
    header, after_heading = "", False
    for before, line in pairwise(lines):
        after_heading = not before.fence and bool(
            HEADING.match(before.text) or (after_heading and before.text.isspace())
        )
        if line.fence or "|" not in line.text:
            header = ""
        if after_heading or before.opens or line.closes:
            line.rank = LAST_RESORT
        elif line.opens or before.closes or (before.text.isspace() and not line.fence):
            line.rank = BETWEEN_BLOCKS
        if header:
            line.repeat = header
            line.rank = BETWEEN_LINES if before.repeat else LAST_RESORT
        elif not line.fence and "|" in before.text and TABLE_RULE.match(line.text):
            line.rank = LAST_RESORT
            header = before.text + line.text if is_short(before.text + line.text) else ""


def _take_page(
    lines: list[_Line], start: int, offset: int, limit: int, size: Callable[[str], int]
) -> tuple[str, int, int]:
    """The page that begins `offset` characters into line `start`, and where the next one begins."""
    first = lines[start]
    head = f"{first.fence.marker}\n" if first.fence and first.opens and offset else first.repeat
    used = sum(map(size, LINE.findall(head)))
    texts: list[str] = []
    best = None
    for index in range(start, len(lines)):
        line, skip = lines[index], offset if index == start else 0
        if texts and 2 * used >= limit and (best is None or line.rank >= lines[best].rank):
            best = index
        text = line.text[skip : skip + limit + 1]
        room = limit - used - (size(line.closer) if line.closer else 0)
        if (cost := size(text)) > room:
            if best is not None or not (cut := _cut(text, room, size, at_least=0 if texts else 1)):
                end = best or index
                return _render(head, lines[start:end], texts[: end - start]), end, 0
            return _render(head, lines[start : index + 1], [*texts, text[:cut] + "\n"]), index, skip + cut
        texts.append(text)
        used += cost
    return _render(head, lines[start:], texts), len(lines), 0


def _cut(text: str, room: int, size: Callable[[str], int], at_least: int) -> int:
    """How much of a long line to keep: whole sentences, else whole words, else all that fits."""
    fits = bisect_right(range(1, len(text)), room, key=lambda length: size(text[:length] + "\n"))
    for pattern in BREAKS_IN_A_LINE:
        if found := pattern.match(text, fits // 2, fits):
            return found.end()
    return max(fits, at_least)


def _render(head: str, lines: list[_Line], texts: list[str]) -> str:
    if all(text.isspace() or line.closes for line, text in zip(lines, texts, strict=True)):
        return ""
    # The list that a reopened fence was indented under is on an earlier page.
    reopened = lines[0].fence if head else None
    body = (
        text.removeprefix(reopened.indent) if reopened and line.fence is reopened else text
        for line, text in zip([*lines, lines[-1]], [*texts, lines[-1].closer], strict=True)
    )
    return (head + "".join(body)).lstrip("\r\n").rstrip()
