"""Our copies of images. The log holds only a reference, so it stays small and outlives the platform's link."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from chinwag.core.errors import RequestRejectedError
from chinwag.core.events import Attachment
from chinwag.core.log import Entry
from chinwag.core.model import Completion, Json, Model, ModelRequest, ModelSpec
from chinwag.store.connection import Store, store_errors

SCHEME = "chinwag-image:"
KEPT_FOR = timedelta(days=30)
REQUEST_IMAGES = 20
REQUEST_BYTES = 12 * 2**20  # encoded; Gemini and Bedrock take 20 MB in all


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


async def keep_image(store: Store, session_id: str, attachment: Attachment, data_url: str) -> Json:
    """Store an image, under the same key however often its message is read, and give the part that refers to it."""
    reference = f"{session_id}:{hashlib.sha256(attachment.source.encode()).hexdigest()[:24]}"
    with store_errors():
        await store.redis.set(store.key("image", reference), data_url, ex=KEPT_FOR)
    return {"type": "image_url", "image_url": {"url": SCHEME + reference}}


async def delete_files(store: Store, entries: Iterable[Entry]) -> None:
    """Delete what these entries keep outside the log."""
    await _delete(store, [reference for entry in entries for part in entry.attached if (reference := _reference(part))])


@dataclass(frozen=True)
class WithImages:
    """A model that is sent the newest images in place of their references, and a note in place of the others."""

    model: Model
    store: Store

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    async def complete(self, request: ModelRequest) -> Completion:
        references = [each for message in request.messages for part in _parts(message) if (each := _reference(part))]
        if not references:
            return await self.model.complete(request)
        if not self.spec.vision:
            return await self.model.complete(_filled(request, {}, "this model cannot see images"))
        images = await self._newest(references)
        try:
            return await self.model.complete(_filled(request, images, "it is no longer available"))
        except RequestRejectedError:
            if not images:
                raise
        completion = await self.model.complete(_filled(request, {}, "the model's provider refused it"))
        await _delete(self.store, images)  # or every later turn would be refused too
        note = "The model's provider refused this conversation's images, so they were dropped."
        return replace(completion, notes=[*completion.notes, note])

    async def _newest(self, references: list[str]) -> dict[str, str]:
        newest = references[::-1][:REQUEST_IMAGES]
        with store_errors():
            stored = await self.store.redis.mget([self.store.key("image", each) for each in newest])
        images, room = {}, REQUEST_BYTES
        for reference, data_url in zip(newest, stored, strict=True):
            if data_url and (room := room - len(data_url)) >= 0:
                images[reference] = data_url
        return images


def _filled(request: ModelRequest, images: Mapping[str, str], why_missing: str) -> ModelRequest:
    def fill(part: Json) -> Json:
        if (reference := _reference(part)) in images:
            return {"type": "image_url", "image_url": {"url": images[reference]}}
        return text_part(f"[The image is not shown: {why_missing}.]") if reference else part

    messages = [each | {"content": [*map(fill, _parts(each))]} if _parts(each) else each for each in request.messages]
    return replace(request, messages=messages)


def _parts(message: Json) -> list[Json]:
    return content if isinstance(content := message.get("content"), list) else []


def _reference(part: Json) -> str:
    url: str = part["image_url"]["url"] if part.get("type") == "image_url" else ""
    return url.removeprefix(SCHEME) if url.startswith(SCHEME) else ""


async def _delete(store: Store, references: Iterable[str]) -> None:
    if keys := [store.key("image", each) for each in references]:
        with store_errors():
            await store.redis.delete(*keys)
