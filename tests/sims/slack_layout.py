"""How Slack shows a bot's message, and which ones it refuses."""

import html
import re

PING = re.compile(r"<(?:@([UW]\w+)|!(here|channel|everyone)|!subteam\^(\w+))(?:\|[^<>]*)?>")
FENCE = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.M | re.S)
OWN_BLOCK = re.compile(r"^(?:#{1,6} .*|---+|\|.*(?:\n\|.*)+)$", re.M)


class Refused(Exception):
    """An answer with `ok: false`. With `fault` the bot should have known better, which counts as a violation."""

    def __init__(self, error, fault=False, status=200, **more):
        self.error, self.fault, self.status, self.more = error, fault, status, more


def require(condition, error, fault=True):
    if not condition:
        raise Refused(error, fault)


def escape(text):
    return html.escape(text, quote=False)


def unescape(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


class Layout:
    def __init__(self, content):
        text, blocks = content.get("text", ""), content.get("blocks", [])
        require(text or blocks, "no_text")
        self._body, self._small_print, self.buttons = [] if blocks else [unescape(text)], [], {}
        self._live, self._blocks, self._markdown = [text], 0, 0
        for block in blocks:
            self._add(block)
        require(self._markdown <= 12_000, "msg_too_long")
        require(self._blocks <= 50, "invalid_blocks")
        self.text, self.small_print = "\n".join(self._body), "\n".join(self._small_print)
        require(len(self.text) + len(self.small_print) <= 13_200, "msg_blocks_too_long")
        self.pings = {"".join(groups) for live in self._live for groups in PING.findall(live)}

    def _add(self, block):
        self._blocks += 1
        match block:
            case {"type": "markdown", "text": str(text)} if text:
                prose = FENCE.sub("code", text)
                runs = OWN_BLOCK.split(prose)
                self._blocks += len(runs) - 2 + sum(bool(run.strip()) for run in runs)
                self._markdown += len(text)
                self._live.append(prose)
                self._body.append(text)
            case {"type": "section", "text": text}:
                self._body.append(self._text(text, 3000))
            case {"type": "context", "elements": elements} if 0 < len(elements) <= 10:
                self._small_print += [self._text(element, 3000) for element in elements]
            case {"type": "actions", "elements": buttons} if 0 < len(buttons) <= 25:
                require(len({button["action_id"] for button in buttons}) == len(buttons), "invalid_blocks")
                require(all(0 < len(button["value"]) <= 2000 for button in buttons), "invalid_blocks")
                self.buttons |= {self._text(button["text"], 75): button for button in buttons}
            case _:
                raise Refused("invalid_blocks", fault=True)

    def _text(self, item, most):
        require(0 < len(item["text"]) <= most, "invalid_blocks")
        if item["type"] == "plain_text":
            return item["text"]
        self._live.append(item["text"])
        return unescape(item["text"])


def read_back(blocks):
    """Slack keeps no `markdown` block as it was sent."""
    return [
        {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": [block | {"type": "text"}]}]}
        if block["type"] == "markdown"
        else block
        for block in blocks
    ]
