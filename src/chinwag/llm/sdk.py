"""litellm, set up before it is imported. The rest of the package takes it from here."""

import os

# Otherwise it downloads price lists and tokenizers, loads a .env file, and logs providers' errors with what they quote.
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
os.environ.setdefault("LITELLM_LOG", "CRITICAL")
# Past its own limits, calls would wait for a connection in silence. Ours is `max_concurrent`.
os.environ.setdefault("AIOHTTP_CONNECTOR_LIMIT", "100000")
os.environ.setdefault("AIOHTTP_CONNECTOR_LIMIT_PER_HOST", "100000")

import litellm

litellm.suppress_debug_info = True  # it prints advice to standard output
litellm.disable_token_counter = True  # a large tokenizer, for figures that would still be estimates

__all__ = ["litellm"]
