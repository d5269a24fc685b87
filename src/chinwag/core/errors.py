"""Failures, sorted by who can fix them. Every message is fit to show to the person who asked."""

from chinwag.config.base import ConfigError as ConfigError


class ChinwagError(Exception):
    """The message names the cause and what to do, and holds no secret."""


class ModelError(ChinwagError):
    """The model gave no answer."""


class ContextOverflowError(ModelError):
    """The request was larger than the model's window."""


class RequestRejectedError(ModelError):
    """The provider refused what the request holds, such as an image, so sending it again cannot help."""


class RefusedError(ChinwagError):
    """A rule, a limit or a budget does not allow this."""


class ToolError(ChinwagError):
    """A tool failed. The model reads the message as the call's result."""


class DeliveryError(ChinwagError):
    """There is nowhere to write: the reply or its thread is gone, or a permission is missing."""


class PlatformUnavailableError(ChinwagError):
    """A platform call failed for now. It may or may not have taken effect."""


class NotStreamingError(ChinwagError):
    """A stream was ended while none was open."""


class UnknownSessionError(ChinwagError):
    """It was never stored, or it has been erased."""


class StoreError(ChinwagError):
    """Redis is unreachable or full."""


class LeaseLostError(Exception):
    """Another worker owns this conversation now. Nothing more may be written or shown."""
