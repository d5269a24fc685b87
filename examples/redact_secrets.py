"""Keeps well-known kinds of secret from the model's provider. Stored history still holds them.

extensions: [examples/redact_secrets.py]
"""

import re

from chinwag.features.extensions import Extensions

SECRET = re.compile(
    r"""
      -----BEGIN[A-Z ]{0,30}PRIVATE\ KEY-----.*?(?:-----END[A-Z ]{0,30}PRIVATE\ KEY-----|\Z)
    | \b(?:xox[a-z]|xapp)-[\w-]{10,}                 # Slack
    | \b(?:gh[pousr]|github_pat)_\w{20,}             # GitHub
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b                  # AWS key ids
    | \b[sr]k[-_][\w-]{20,}                          # OpenAI, Anthropic, Stripe
    | \bAIza[\w-]{35}                                # Google
    | (?<![\w-])eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+    # JSON Web Tokens
    | (?<=://)[^\s/:@]{0,200}:[^\s/@]{1,200}(?=@)    # a URL's user and password
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def setup(bot: Extensions) -> None:
    @bot.filter
    def redact(text: str) -> str:
        return SECRET.sub("[redacted]", text)
