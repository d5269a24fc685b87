"""A small model on this machine, so that Chinwag can be tried with no provider."""

import asyncio
import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec

from platformdirs import user_cache_path
from pydantic import SecretStr

from chinwag.config.llm import LLMConfig, Prices
from chinwag.core.errors import ConfigError

DOWNLOAD_SIZES = {"135M": "270 MB", "360M": "730 MB", "1.7B": "3.4 GB"}
CONTEXT_WINDOW = 4096
# Told about tools and speakers, so small a model answers by copying the speaker's name and time.
SHORT_PROMPT = "You are Chinwag, a helpful assistant."
REAL_MODEL = "set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or set CHINWAG_MODEL"


@asynccontextmanager
async def local_model(size: str) -> AsyncIterator[LLMConfig]:
    """Serve SmolLM2 on loopback, downloading it the first time, and give the settings that reach it."""
    if not (find_spec("xllamacpp") and find_spec("gguf")):
        raise ConfigError(
            f"No model is configured: {REAL_MODEL}. To try a small local model instead, install Chinwag again "
            "with its `local` extra, as in: pip install '.[local]'"
        )
    name = f"SmolLM2-{size}-Instruct"
    file = user_cache_path("chinwag") / "models" / f"{name}.gguf"
    _say(f"No model is configured, so the small local {name} answers.")
    _say(f"It is only for trying things out. For real use,\n{REAL_MODEL}.")
    if not file.exists():
        _say(f"Downloading it once ({DOWNLOAD_SIZES[size]}) to {file.parent}.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_hex(16)  # the server lets any web page call it
    # A process can be stopped mid-download. In a session of its own, it misses the Ctrl-C that stops a reply.
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__name__}.server", str(file), str(port)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        assert server.stdin and server.stdout
        server.stdin.write(f"{key}\n".encode())
        if (outcome := (await server.stdout.readline()).decode().strip()) != "ready":
            cause = outcome or f"it stopped with status {await server.wait()}; if that repeats, delete {file}"
            raise ConfigError(f"The local model did not start ({cause}). Try again, or {REAL_MODEL}.")
        yield LLMConfig(
            model=f"hosted_vllm/{name}",
            api_base=f"http://127.0.0.1:{port}/v1",
            api_key=SecretStr(key),
            context_window=CONTEXT_WINDOW,
            tools=False,
            max_output_tokens=512,
            prices=Prices(input=0, output=0),
            params={"temperature": 0},
            first_token_seconds=600,  # a slow CPU reads about 20 tokens a second
        )
    finally:
        with suppress(ProcessLookupError):
            server.kill()
        await server.wait()


def _say(line: str) -> None:
    print(line, file=sys.stderr)
