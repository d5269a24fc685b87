"""Says why a call failed and whether to repeat it. A provider's words may quote a key, so they are never passed on."""

import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from chinwag.core.errors import ContextOverflowError, ModelError, RequestRejectedError
from chinwag.llm.sdk import litellm

errors = litellm.exceptions
OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")


@dataclass
class Failure(Exception):
    error: ModelError
    transient: bool = False
    retry_after: float | None = None
    may_be_billed: bool = False


def explain(raised: Exception, model: str) -> Failure:
    cause = getattr(raised, "original_exception", None) or raised
    status = getattr(cause, "status_code", None) or 500
    if isinstance(cause, errors.ContextWindowExceededError):
        return Failure(ContextOverflowError(f"The conversation is too long for {model}. Compact it or reset it."))
    if status == 402 or isinstance(cause, errors.PaymentRequiredError) or OUT_OF_CREDIT.search(str(cause)):
        return Failure(ModelError(f"The account behind {model} is out of credit. An admin needs to top it up."))
    if status in (401, 403):
        text = f"The provider of {model} refused the API key. An admin needs to check the key and what it may use."
        return Failure(ModelError(text))
    if status == 404:
        text = f"The provider has no model {model}. An admin needs to check its name, and api_base if that is set."
        return Failure(ModelError(text))
    if isinstance(cause, errors.ContentPolicyViolationError):
        return Failure(RequestRejectedError(f"The content filter of {model} refused this. Try other wording."))
    if 400 <= status < 500 and status not in (408, 409, 429):
        text = (
            f"{model} refused the request (HTTP {status}). Try it without attachments or after a reset. "
            "If every request fails, an admin needs to check the model's name and params."
        )
        return Failure(RequestRejectedError(text))
    if status == 429:
        text = f"{model} is over its rate limit. Try again in a minute."
    elif _could_not_connect(cause):
        text = (
            f"{model} could not be reached. Try again; if it lasts, an admin needs to check api_base and the network."
        )
    else:
        text = f"{model} is failing or overloaded. Try again in a moment."
    return Failure(ModelError(text), transient=True, retry_after=_retry_after(cause))


def _could_not_connect(error: BaseException | None) -> bool:
    """litellm reports this as a server error on most routes, so look at what lies beneath."""
    for _ in range(10):  # its chains can be circular
        if error is None or isinstance(error, OSError):
            break
        error = error.__cause__ or error.__context__
    return isinstance(error, OSError)


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    value = headers.get("retry-after", "")
    try:
        if re.fullmatch(r"[\d.]+", value):
            return float(value)
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
