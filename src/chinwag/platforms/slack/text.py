"""The words in a Slack message. All but `spell_out` give them in Slack's markup, as its `text` field has them."""

import re
from collections.abc import Iterable, Mapping

from chinwag.core.model import Json
from chinwag.platforms.slack.rendering import escape

TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
USER = re.compile(r"<@([A-Z0-9]+)[|>]")
TABLES = ("table", "data_table")
PREVIEW_KEYS = {"from_url", "original_url", "is_app_unfurl", "is_msg_unfurl"}


def unescape(text: str) -> str:
    """Slack escapes only these three, so a typed `&copy;` must not go through an HTML decoder."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def spell_out(text: str, names: Mapping[str, str]) -> str:
    def word(token: re.Match[str]) -> str:
        target, label = token[1], token[2]
        match target[0]:
            case "@":
                return f"@{escape(names.get(target[1:], '')) or label or target[1:]}"
            case "#":
                return f"#{label or target[1:]}"
            case "!":
                return label or f"@{target[1:].removeprefix('subteam^')}"
        if not label or target in (label, f"http://{label}", f"https://{label}"):
            return target
        return label if target in (f"mailto:{label}", f"tel:{label}") else f"[{label}]({target})"

    return unescape(TOKEN.sub(word, text))


def blocks_text(blocks: Iterable[Json], *, small_print: bool = True) -> str:
    return _lines(_node(block) for block in blocks if small_print or block.get("type") != "context")


def extras_text(message: Json, from_bot: bool) -> str:
    """What `text` leaves out: pasted tables, forwarded messages and a bot's attachments. Link previews stay out."""
    parts = [] if from_bot else [_node(block) for block in message.get("blocks", ()) if block.get("type") in TABLES]
    for each in message.get("attachments", ()):
        if each.get("is_share"):
            parts.append(f"Forwarded from {escape(each.get('author_name') or 'someone')}:\n{_attachment(each)}")
        elif not each.keys() & PREVIEW_KEYS:
            parts.append(_attachment(each))
    return "\n\n".join(filter(None, parts))


def _attachment(each: Json) -> str:
    fields = (f"{field.get('title', '')}: {field.get('value', '')}" for field in each.get("fields") or ())
    parts = (each.get("pretext"), each.get("title"), each.get("text"), *fields, blocks_text(each.get("blocks", ())))
    return _lines(parts) or each.get("fallback", "")


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))


def _node(node: Json | None) -> str:
    if not node:  # an empty cell, or a section without text
        return ""
    children = map(_node, node.get("elements", ()))
    match node.get("type"):
        case "mrkdwn":
            return str(node["text"])
        case "plain_text" | "raw_text" | "text" | "markdown":
            return escape(node.get("text", ""))
        case "section" | "header":
            return _lines(map(_node, [node.get("text"), *node.get("fields", ())]))
        case "raw_number":
            return escape(node.get("text") or str(node.get("value", "")))
        case kind if kind in TABLES:
            return _lines(f"| {' | '.join(map(_node, row))} |" for row in node["rows"])
        case "rich_text" | "context":
            return _lines(children)
        case "rich_text_list":
            return _lines(f"- {child}" for child in children)
        case "rich_text_preformatted":
            return f"```\n{''.join(children)}\n```"
        case "rich_text_section" | "rich_text_quote":
            return "".join(children)
        case "link":
            return f"<{escape(node['url'])}|{escape(node.get('text', ''))}>"
        case "user":
            return f"<@{node['user_id']}>"
        case "channel":
            return f"<#{node['channel_id']}>"
        case "emoji":
            return f":{node['name']}:"
    return ""
