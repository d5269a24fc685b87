"""`web_fetch` and `web_search`. A URL can carry data out, so one that the model made up needs approval."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from chinwag.core.log import Entry
from chinwag.core.model import Json
from chinwag.core.tools import Tool, caller

Search = Callable[[str], Awaitable[list[Json]]]
"""Gives the `title`, `url` and `snippet` of each result for a query."""

MAX_RESULTS, SNIPPET = 8, 500
WRITTEN_URL = re.compile(r"https?://(?:(?!\]\()[^\s<>|\"`])+", re.IGNORECASE)
CLOSING_MARKS = ".,;:!?)]}'*_~’”。、）"


async def web_fetch(url: str) -> str:
    """Read a public web page."""
    from chinwag.tools.pages import PageReader  # aiohttp loads only once a page is wanted

    return await PageReader().read(url)


def is_made_up(arguments: Json) -> bool:
    """Whether no person wrote this very URL and no search returned it."""
    wanted = _as_sent(str(arguments.get("url")))
    return all(_as_sent(url) != wanted for url in _known_urls(caller.get().session.entries))


def search_tool(search: Search) -> Tool:
    async def web_search(query: str) -> list[Json]:
        """Search the web."""
        return [
            {"title": each.get("title"), "url": each.get("url"), "snippet": (each.get("snippet") or "")[:SNIPPET]}
            for each in (await search(query))[:MAX_RESULTS]
        ]

    return Tool.from_function(web_search, read_only=True)


def _known_urls(entries: list[Entry]) -> Iterator[str]:
    searches = set()
    for entry in entries:
        if entry.role == "user" and entry.kind in ("message", "overheard") and not entry.from_bot:
            yield from _written_urls(entry.text)
        elif entry.tool_calls:
            searches = {call["id"] for call in entry.tool_calls if call["function"]["name"] == "web_search"}
        elif entry.role == "tool" and entry.message.get("tool_call_id") in searches:
            with suppress(ValueError, TypeError, KeyError):  # a search that failed
                yield from (str(result["url"]) for result in json.loads(entry.text))


def _written_urls(text: str) -> Iterator[str]:
    """Each URL with and without the marks after it, since `)` may end the sentence or belong to the URL."""
    for url in WRITTEN_URL.findall(text):
        bare = len(url.rstrip(CLOSING_MARKS))
        yield from (url[:end] for end in range(bare, min(bare + 4, len(url)) + 1))


def _as_sent(url: str) -> str:
    """The fragment never leaves this machine, and a bare host means its root."""
    url = url.partition("#")[0]
    return f"{url}/" if url.count("/") == 2 and "?" not in url else url
