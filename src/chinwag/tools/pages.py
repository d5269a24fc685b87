"""Reading a page of the public web, and nothing on the operator's own network."""

import asyncio
import re
import socket
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver

from chinwag.core.errors import ToolError

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 5
MAX_DEPTH = 1000
PIECE = 2**15
HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Chinwag)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
HIDDEN_TAGS = {"script", "style", "template", "svg", "nav", "select"}
LINE_TAGS = re.compile(r"title|h[1-6r]|p|div|br|li|d[dt]|tr|pre|blockquote|section|article|header|footer|figcaption")
NAT64 = ip_network("64:ff9b::/96")
AZURE_HOST = ip_address("168.63.129.16")  # public by number, but it is each Azure machine's own host


def is_public(host: str, port: int) -> bool:
    try:
        address = ip_address(host)
    except ValueError:  # such as 127.1, which only the operating system can read
        return False
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved or address == AZURE_HOST)


@dataclass(frozen=True)
class PageReader:
    resolver: AbstractResolver | None = None
    may_connect: Callable[[str, int], bool] = is_public
    seconds: float = 20

    async def read(self, url: str) -> str:
        refused = []

        def open_socket(target: Any) -> socket.socket:
            """Every connection starts here, after resolving, so neither a redirect nor a DNS change gets past."""
            family, kind, protocol, _, (host, port, *_) = target
            if not self.may_connect(host, port):
                refused.append(host)
                raise PermissionError
            return socket.socket(family, kind, protocol)

        connector = aiohttp.TCPConnector(resolver=self.resolver, socket_factory=open_socket)
        try:
            async with (
                aiohttp.ClientSession(connector=connector, headers=HEADERS) as http,
                asyncio.timeout(self.seconds),
                http.get(url, max_redirects=MAX_REDIRECTS + 1) as response,
            ):
                data = await _body(response)
        except TimeoutError:
            raise ToolError(f"The page took more than {self.seconds:g} s.") from None
        except aiohttp.TooManyRedirects:
            raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.") from None
        except (aiohttp.NonHttpUrlClientError, ValueError):
            raise ToolError("Only a whole http:// or https:// address can be fetched.") from None
        except aiohttp.ClientError as error:
            if refused:
                raise ToolError("That address is not on the public internet, so it was not fetched.") from None
            raise ToolError(f"The page could not be fetched ({type(error).__name__}).") from None
        text = await asyncio.to_thread(_readable_text, data[:MAX_BYTES], "html" in response.content_type)
        cut = f"[Only the first {MAX_BYTES // 2**20} MB of this page were read.]\n" if len(data) > MAX_BYTES else ""
        return cut + (text or "The page has no text. It may need a browser that runs its scripts.")


async def _body(response: aiohttp.ClientResponse) -> bytes:
    if not response.ok:
        raise ToolError(f"The site answered with HTTP {response.status}.")
    if not any(kind in response.content_type for kind in ("text/", "json", "+xml", "/xml", "yaml", "javascript")):
        raise ToolError(f"That is {response.content_type}, not a page. The person can attach it instead.")
    try:
        return await response.content.readexactly(MAX_BYTES + 1)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _readable_text(data: bytes, is_html: bool) -> str:
    import chardet
    from lxml import etree  # type: ignore[import-untyped]

    text = data.decode(chardet.detect(data, prefer_superset=True)["encoding"] or "utf-8", "replace")
    if is_html and text.strip():
        parser = etree.HTMLParser(target=_VisibleText())
        for start in range(0, len(text), PIECE):  # only between pieces can the parser be stopped
            parser.feed(text[start : start + PIECE])
        text = parser.close()
    return text.strip()


class _VisibleText:
    """Takes lxml's parsing events. Building a tree instead takes minutes on a page made for that."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._inside: Counter[str] = Counter()
        self._depth = 0

    def start(self, tag: str, attributes: object) -> None:
        self._inside["hidden" if tag in HIDDEN_TAGS else tag] += 1
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ToolError("The page is nested too deeply to read.")
        self._pieces.append("\n" if LINE_TAGS.fullmatch(tag) else "\t" if tag in ("td", "th") else "")

    def end(self, tag: str) -> None:
        self._inside["hidden" if tag in HIDDEN_TAGS else tag] -= 1
        self._depth -= 1
        self._pieces.append("\n" if LINE_TAGS.fullmatch(tag) else "")

    def data(self, text: str) -> None:
        if not self._inside["hidden"]:
            self._pieces.append(text if self._inside["pre"] else re.sub(r"\s+", " ", text))

    def close(self) -> str:
        return "\n".join(line.rstrip() for line in "".join(self._pieces).splitlines() if line.strip())
