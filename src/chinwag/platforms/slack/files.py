"""Files from and to Slack."""

from yarl import URL

from chinwag.core.errors import DeliveryError, RefusedError
from chinwag.core.events import Address, Attachment
from chinwag.platforms.slack import incoming
from chinwag.platforms.slack.api import Api
from chinwag.platforms.slack.client import FILE_TIMEOUT, SlackError

REDIRECTS = 5
NOT_HANDED_OVER = "Slack would not hand it over. It may be deleted, or the app may lack the files:read scope"


async def download(api: Api, attachment: Attachment, max_bytes: int) -> bytes:
    if "://" not in attachment.source:
        try:
            attachment = incoming.attachment((await api.call("files.info", file=attachment.source))["file"])
        except SlackError:
            raise RefusedError(NOT_HANDED_OVER) from None
    too_large = RefusedError(f"it is larger than {max_bytes / 1e6:.3g} MB")
    if attachment.size > max_bytes:
        raise too_large
    url = attachment.source
    for _ in range(REDIRECTS):
        async with api.client.request("GET", url, with_token=True, timeout=FILE_TIMEOUT) as response:
            if 300 <= response.status < 400 and "Location" in response.headers:
                url = str(response.url.join(URL(response.headers["Location"])))
                continue
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > max_bytes:
                    raise too_large
            # Slack refuses with its sign-in page and status 200. A real HTML file has the size that was announced.
            if response.status != 200 or (response.content_type == "text/html" and len(data) != attachment.size):
                break
            return bytes(data)
    raise RefusedError(NOT_HANDED_OVER)


async def send(api: Api, to: Address, name: str, data: bytes, private: bool) -> None:
    if not data:
        raise DeliveryError("Slack takes no empty file.")
    channel, thread = to.place.channel, to.place.thread
    if private:
        channel, thread = (await api.call("conversations.open", users=to.person))["channel"]["id"], None
    slot = await api.call("files.getUploadURLExternal", filename=name, length=len(data))
    async with api.client.request("POST", slot["upload_url"], data=data, timeout=FILE_TIMEOUT) as response:
        if response.status != 200:
            raise DeliveryError(f"Slack refused the file (HTTP {response.status}).")
    files = [{"id": slot["file_id"], "title": name}]
    await api.call("files.completeUploadExternal", files=files, channel_id=channel, thread_ts=thread)
