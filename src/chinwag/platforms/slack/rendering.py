"""Markdown as Slack messages that fit, notify nobody and fetch nothing."""

import html
import re
from collections.abc import Sequence

from chinwag.core.model import Json
from chinwag.core.platform import Button
from chinwag.platforms.canvas import Page
from chinwag.platforms.markdown import TABLE_RULE, map_prose, segments, split

PAGE_CHARACTERS = 11_000  # of 12,000, leaving room for small print and buttons
BLOCK_WEIGHT = 500  # a heading, rule or table makes two of a message's 50 blocks, with the text after it
SECTION_CHARACTERS = 3000
NOTIFICATION_CHARACTERS = 300  # escaped, far below the 4,000 bytes that an edit's `text` may have
QUIET = {"unfurl_links": False, "unfurl_media": False, "parse": "none"}
CONTENT_REFUSED = {
    "block_mismatch",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_blocks_too_many",
    "msg_too_long",
    "no_text",
    "only_one_table_allowed",
}

JOINER, GAP = "\u2060", "\u200b"  # both invisible
MENTION = re.compile(r"<(?=@|!(?:channel|everyone|group|here|subteam))")
UNSAFE_SCHEME = re.compile(r"((?:\][(:]\s{0,9}<?|<)(?!https?:|mailto:)[a-z][a-z0-9+.-]{0,31})(?=:)", re.IGNORECASE)
EMPHASIS = re.compile(r"(?<![*~])(\*{1,3}|~~)(?=[^\s*~])[^*~\n]+(?<=\S)\1")
UNSPACED_SCRIPT = re.compile("[\u2e80-\ud7af\uf900-\ufaff\uff00-\uffef]")
OWN_BLOCK = re.compile(r" {0,3}(?:#{1,6} |(?:[-*_=] ?){3,}$)")


def escape(text: str) -> str:
    return html.escape(text, quote=False)


def paginate(markdown: str) -> list[str]:
    # Mentions are broken in code too, so that safety does not rest on reading fences just as Slack does.
    safe = MENTION.sub(f"<{JOINER}", map_prose(markdown, _mend_prose))
    prose = "".join(text for kind, text in segments(safe) if kind != "fence")
    heavy = {line.rstrip() for line in prose.split("\n") if OWN_BLOCK.match(line) or TABLE_RULE.match(line)}

    def size(line: str) -> int:
        units = len(line.encode("utf-16-le", "surrogatepass")) // 2  # an emoji may count twice
        return units + (BLOCK_WEIGHT if line.rstrip() in heavy else 0)

    return split(safe, PAGE_CHARACTERS, size)


def _mend_prose(prose: str) -> str:
    prose = UNSAFE_SCHEME.sub(rf"\1{JOINER}", prose)
    return prose if prose.isascii() else EMPHASIS.sub(_set_apart, prose)


def _set_apart(emphasis: re.Match[str]) -> str:
    """Slack shows the asterisks of emphasis that touches Chinese, Japanese or Korean text."""
    text, start, end = emphasis.string, emphasis.start(), emphasis.end()
    before = GAP if start and UNSPACED_SCRIPT.match(text, start - 1) else ""
    return before + emphasis[0] + (GAP if UNSPACED_SCRIPT.match(text, end) else "")


def content(page: Page, *, plain: bool = False, key: str = "") -> Json:
    """The arguments that show `page`; with `plain`, for when Slack refuses its Markdown."""
    if plain:
        pieces = split(page.text, SECTION_CHARACTERS)
        body: list[Json] = [{"type": "section", "text": _plain(piece), "expand": True} for piece in pieces]
    else:
        body = [{"type": "markdown", "text": page.text}] if page.text else []
    below = small_print(page.small_print)
    if page.buttons:
        below.append({"type": "actions", "elements": [_button(*each) for each in enumerate(page.buttons)]})
    if key and below:
        below[0]["block_id"] = key
    notification = (page.text or " ".join(page.small_print))[:NOTIFICATION_CHARACTERS]
    return {"text": escape(notification), "blocks": body + below, **QUIET}


def small_print(lines: Sequence[str]) -> list[Json]:
    return [{"type": "context", "elements": [_plain("\n".join(lines))]}] if lines else []


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _button(index: int, button: Button) -> Json:
    style = {} if button.style == "plain" else {"style": button.style}
    value = f"{button.command} {button.args}".rstrip()
    return {"type": "button", "action_id": f"b{index}", "text": _plain(button.label[:75]), "value": value, **style}
