"""Turns a message's files into content parts."""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache

from chinwag.core.errors import DeliveryError, PlatformUnavailableError, RefusedError
from chinwag.core.events import Attachment
from chinwag.core.model import Json
from chinwag.features.attachments import parsers
from chinwag.features.attachments.images import keep_image, text_part
from chinwag.store.connection import Store

Download = Callable[[Attachment, int], Awaitable[bytes]]

MAX_FILES = 20
MAX_MB = 50
FILES_IN_MEMORY, PARSERS_AT_ONCE = 4, 2


async def read_attachments(
    attachments: Sequence[Attachment], download: Download, store: Store, session_id: str, *, vision: bool
) -> tuple[list[Json], list[str]]:
    """Gives the parts for `Entry.attached`, and small print on whatever was left out. The model is told that too."""
    parts, notes = [], []

    def tell_both(note: str) -> None:
        notes.append(note)
        parts.append(text_part(f"[{note}]"))

    # One at a time, so that a message with many files does not take every slot.
    for attachment in attachments[:MAX_FILES]:
        name = " ".join(attachment.name.split())[:200]
        try:
            content = await _read(attachment, download, vision)
        except (parsers.UnreadableError, RefusedError, DeliveryError, PlatformUnavailableError) as reason:
            tell_both(f"Skipped {name}: {str(reason).rstrip('.')}.")
            continue
        if "image" in content:
            image = await keep_image(store, session_id, attachment, content["image"])
            parts += [text_part(f"[Image: {name}]"), image]
        else:
            parts.append(text_part(f"[File: {name}]\n{content['text']}\n[End of {name}]"))
        if "caveat" in content:
            tell_both(f"{name}: {content['caveat']}.")
    if len(attachments) > MAX_FILES:
        tell_both(f"Skipped all but the first {MAX_FILES} files: send the rest in another message.")
    return parts, notes


async def _read(attachment: Attachment, download: Download, vision: bool) -> dict[str, str]:
    if attachment.size > MAX_MB * 2**20:
        raise parsers.UnreadableError(f"it is larger than {MAX_MB} MB; send a part of it")
    in_memory, parsing = _slots(asyncio.get_running_loop())
    async with in_memory:
        data = await download(attachment, MAX_MB * 2**20)
        async with parsing:
            content = await _parse(data, vision)
    if "problem" in content:
        raise parsers.UnreadableError(content["problem"])
    return content


async def _parse(data: bytes, vision: bool) -> dict[str, str]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", parsers.__file__, *(["--vision"] if vision else [])),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        # Only what Python needs to start: a parser that a file has subverted should find no keys here.
        env={name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "HOME"))},
        start_new_session=True,  # so that a signal to the worker's group does not make a good file look damaged
    )
    try:
        async with asyncio.timeout(parsers.MAX_SECONDS):
            printed, _ = await process.communicate(data)
    except TimeoutError:
        return {"problem": f"it took more than {parsers.MAX_SECONDS} s to read; send a part of it"}
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        return {"problem": "it is damaged, or too complex to read; save it again, or send a part of it"}
    return dict(json.loads(printed))


@lru_cache(1)
def _slots(loop: asyncio.AbstractEventLoop) -> tuple[asyncio.Semaphore, asyncio.Semaphore]:
    return asyncio.Semaphore(FILES_IN_MEMORY), asyncio.Semaphore(PARSERS_AT_ONCE)
