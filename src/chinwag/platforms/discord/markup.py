"""Markdown in the subset that Discord draws, and the body of a message."""

import re
import zlib
from itertools import groupby, zip_longest
from unicodedata import east_asian_width

from discord.utils import escape_markdown

from chinwag.core.model import Json
from chinwag.platforms.canvas import Page
from chinwag.platforms.markdown import OPENING, TABLE_RULE, map_prose, segments, split

MESSAGE_SIZE, PAGE_SIZE, GRID_WIDTH = 2000, 1570, 60
NO_PREVIEWS, EPHEMERAL, SILENT = 1 << 2, 1 << 6, 1 << 12
STYLES = {"primary": 1, "plain": 2, "danger": 4}

SUBTEXT = re.compile(r"(?:^|(?<=\r))((?:[^\w\r\n]|[_\d])*?-)(?=#\s)", re.M)
LINK = re.compile(r"!?\[([^\[\]\n]*)\]\((https?://(?:[^\s()]|\([^\s()]*\))+)(?: \"[^\"\n]*\")?\)")
LINES = (
    (re.compile(r"^#{4,6} +(.+)", re.M), lambda found: f"**{found[1].replace('**', '').strip()}**"),
    (re.compile(r"^ {0,3}([-*_=])(?: ?\1){2,} *$", re.M), lambda _: "─" * 12),
    (re.compile(r"^( *[-*+] )\[([ xX])\] ", re.M), lambda found: found[1] + ("☐ " if found[2] == " " else "☑ ")),
)


def size(text: str) -> int:
    """In UTF-16 units, the stricter of the two ways that Discord is said to count."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def clip(text: str, most: int) -> str:
    return text if size(text) <= most else text.encode("utf-16-le")[: 2 * most - 2].decode("utf-16-le", "ignore") + "…"


def paginate(markdown: str) -> list[str]:
    blocks = []
    for fenced, parts in groupby(segments(markdown), lambda part: part.kind == "fence"):
        if fenced:
            blocks += [_code_block(part.text) for part in parts]
        else:
            blocks.append(_prose("".join(part.text for part in parts)))
    # Once more for each page, since a cut can bring `-#` to the start of a line.
    return [_no_subtext(page) for page in split(_no_subtext("".join(blocks)), PAGE_SIZE, size)]


def message_body(page: Page, key: str = "", flags: int = 0) -> Json:
    """For a post or an edit. Discord forgets `allowed_mentions`, so each edit needs it again."""
    notes = (f"-# {escape_markdown(' '.join(note.split()))}" for note in page.small_print if note.strip())
    buttons = [
        {"type": 2, "style": STYLES[it.style], "label": clip(it.label, 80), "custom_id": f"{n}:{it.command}:{it.args}"}
        for n, it in enumerate(page.buttons[:25])
    ]
    rows: list[Json] = [{"type": 1, "components": buttons[n : n + 5]} for n in range(0, len(buttons), 5)]
    if rows and key:
        rows[0]["id"] = mark(key)
    return {
        "content": clip("\n".join([page.text, *notes]).strip(), MESSAGE_SIZE),
        "components": rows,
        "allowed_mentions": {"parse": []},
        "flags": NO_PREVIEWS | flags,
    }


def mark(key: str) -> int:
    """`key` as the id of a row of buttons, which nobody sees and Discord keeps."""
    return zlib.crc32(key.encode()) >> 2 | 1 << 30


def _no_subtext(text: str) -> str:
    """Small print is ours alone. Code is no exception, as Discord may not agree on where it starts."""
    return SUBTEXT.sub("\\1\u200b", text) if "-#" in text else text


def _no_fences(text: str) -> str:
    """To Discord, three backticks anywhere open or close a block."""
    return re.sub("``(?=`)", "``\u200b", text)


def _code_block(text: str) -> str:
    """Discord knows one kind of fence, with nothing but a language after it."""
    opening = OPENING.match(text)
    assert opening
    lead, marker, language = opening.groups("")
    lines = text[opening.end() :].removeprefix("\r").removeprefix("\n").removesuffix("\n").split("\n")
    if set(lines[-1].strip()) <= {marker[0]}:
        lines.pop()
    return "\n".join([f"{lead}```{language}", *map(_no_fences, lines), re.sub(r"\S", " ", lead) + "```\n"])


def _prose(text: str) -> str:
    for pattern, change in LINES:
        text = pattern.sub(change, text)
    if "](" in text:
        text = map_prose(text, lambda prose: LINK.sub(_link, prose))
    text = _no_fences(text).replace("~~~", "~~\u200b~\u200b")  # a cell may come to start a line
    if "|" not in text:
        return text
    lines: list[str] = []
    for has_bars, group in groupby(text.split("\n"), lambda line: "|" in line):
        rows = list(group)
        rule = next((n for n, row in enumerate(rows) if has_bars and n and TABLE_RULE.match(row)), 0)
        lines += [*rows[: rule - 1], *_table([rows[rule - 1], *rows[rule + 1 :]])] if rule else rows
    return "\n".join(lines)


def _link(found: re.Match[str]) -> str:
    """Discord shows the brackets if the label is an address or holds an emoji."""
    label, url = found.groups()
    if label in ("", url):
        return url
    return f"{label} ({url})" if re.search("://|[\u2600-\u27bf\U0001f000-\U0001faff]", label) else f"[{label}]({url})"


def _table(lines: list[str]) -> list[str]:
    """A grid in a code block if it is narrow and lines up, else a list."""
    header, *rows = table = [_cells(line) for line in lines]
    plain = [[re.sub(r"\*\*|`", "", cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip_longest(*plain, fillvalue="")]
    text = "".join(lines)
    if sum(widths) + 2 * len(widths) <= GRID_WIDTH and "://" not in text and "W" not in map(east_asian_width, text):
        plain.insert(1, ["-" * width for width in widths])
        return ["```", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in plain), "```"]
    items = []
    for row in rows:
        first, *rest = (f"{name}: {cell}" if name and cell else cell for name, cell in _pairs(header, row))
        items += [f"- {first or '–'}", *(f"  - {cell}" for cell in rest if cell)]
    return items or [" · ".join(header)]


def _pairs(header: list[str], row: list[str]) -> list[tuple[str, str]]:
    return list(zip_longest(header[: len(row)], row, fillvalue=""))


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [re.sub(r"<br ?/?>", " ", cell).replace("\\|", "|").strip() for cell in cells]
