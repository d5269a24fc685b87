import sys

import aiohttp
import psutil
import pytest

from chinwag.core.errors import ConfigError
from chinwag.llm.local import local_model


async def test_the_local_model_knows_a_fact_answers_only_with_its_key_and_ends_with_its_block(capfd):
    body = {
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "max_tokens": 12,
        "temperature": 0,
    }
    async with local_model("135M") as llm, aiohttp.ClientSession() as http:
        url, key = f"{llm.api_base}/chat/completions", llm.api_key.get_secret_value()
        async with http.post(url, json=body, headers={"Authorization": f"Bearer {key}"}) as response:
            assert "Paris" in (await response.json())["choices"][0]["message"]["content"]
        async with http.post(url, json=body) as response:
            assert response.status == 401
        (server,) = (child for child in psutil.Process().children() if "chinwag.llm.local.server" in child.cmdline())
    assert not llm.tools and not server.is_running()
    out, err = capfd.readouterr()
    assert out == "" and "only for trying things out" in err


async def test_a_failed_download_gives_its_size_first_and_then_what_to_do(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ConfigError, match=r"did not start.*CHINWAG_MODEL"):
        async with local_model("360M"):
            pass
    err = capfd.readouterr().err
    assert "730 MB" in err and "Traceback" not in err


async def test_without_the_extra_the_error_names_both_ways_to_get_a_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ConfigError, match=r"OPENAI_API_KEY.*`local` extra"):
        async with local_model("135M"):
            pass
