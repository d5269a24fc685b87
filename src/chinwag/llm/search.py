"""Web search, through any provider that litellm knows."""

from chinwag.core.errors import ToolError
from chinwag.llm.sdk import litellm

RESULTS = 8
TIMEOUT_SECONDS = 20


async def search(query: str, provider: str, api_key: str | None, api_base: str | None) -> list[dict[str, str]]:
    """Each result has a `title`, a `url` and a `snippet`."""
    known = sorted(it.value for it in litellm.types.utils.SearchProviders)
    if provider not in known:
        raise ToolError(f"'{provider}' is not a search provider. An admin needs to choose from: {', '.join(known)}.")
    try:
        found = await litellm.asearch(
            query=query,
            search_provider=provider,
            max_results=RESULTS,
            api_key=api_key,
            api_base=api_base,
            timeout=TIMEOUT_SECONDS,
        )
    except Exception as error:  # its text may quote the key
        refused = "refused the API key. An admin needs to check it"
        cause = {401: refused, 403: refused, 429: "is over its rate limit. Try again later"}.get(
            getattr(error, "status_code", 0), "failed. If that lasts, an admin needs to check its key and address"
        )
        raise ToolError(f"The search provider {provider} {cause}.") from None
    return [{"title": it.title, "url": it.url, "snippet": it.snippet} for it in found.results[:RESULTS]]
