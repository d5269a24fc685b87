import asyncio
import re
import sys
from pathlib import Path

import pytest
import yaml

from chinwag.core.errors import ConfigError, RefusedError
from tests.llm.asking import ask, provider

ROOT = Path(__file__).parents[2]
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda it: re.search(r"model: (\S+)", it)[1])
def test_each_example_in_the_docs_loads(example, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"):
        monkeypatch.setenv(f"{name}_API_KEY", "key")
    settings = yaml.safe_load(example)["llm"]
    spec = provider(**settings).spec
    assert spec.name.endswith(settings["model"])
    assert spec.input_price or "ollama" in spec.name


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "CHINWAG_MODEL"),
        ({"model": "opnai/gpt-4o"}, "provider/model"),
        ({"model": "gpt-4o", "provider": "opnai"}, "provider/model"),
        ({"model": "mystery"}, "provider/model"),
        ({"model": "gpt-4o-mini"}, "OPENAI_API_KEY"),
        ({"model": "gemini/gemini-2.5-flash"}, "GEMINI_API_KEY"),
        ({"model": "gpt-4o", "api_key": "k", "fallbacks": ["anthropic/claude-haiku-4-5"]}, "ANTHROPIC_API_KEY"),
        ({"model": "azure/chat", "api_key": "k"}, "AZURE_API_BASE"),
        ({"model": "openai/x", "api_base": "localhost:8000"}, "http://"),
        ({"model": "ollama/x", "context_window": 4000, "max_output_tokens": 4000}, "no room"),
    ],
)
def test_a_wrong_setting_is_named_at_once(settings, advice):
    with pytest.raises(ConfigError, match=advice):
        provider(**settings)


@pytest.mark.parametrize(
    ("settings", "window", "output", "vision"),
    [
        ({"model": "gpt-4o-mini", "provider": "openai"}, 128_000, 16_384, True),
        ({"model": "gpt-4o-mini", "context_window": 8000}, 8000, 2000, True),
        ({"model": "gpt-4o-mini", "params": {"max_completion_tokens": 500}}, 128_000, 500, True),
        ({"model": "litellm_proxy/team", "base_model": "openai/gpt-4o-mini"}, 128_000, 16_384, True),
        ({"model": "openai/my-local-7b"}, 32_768, 8192, False),
        ({"model": "ollama/llava", "vision": True, "params": {"num_ctx": 4096}}, 4096, 1024, True),
    ],
)
def test_a_model_is_described(settings, window, output, vision):
    spec = provider(api_key="key", **settings).spec
    assert (spec.context_window, spec.max_output_tokens, spec.vision) == (window, output, vision)


async def test_parameters_and_headers_reach_the_provider(model):
    params = {"temperature": 0.2, "extra_body": {"top_k": 5}}
    await ask(provider(model, model="org/claude-like", provider="openai", params=params, headers={"X-Team": "ops"}))
    (request,) = model.requests
    assert (request.body["model"], request.body["temperature"], request.body["top_k"]) == ("org/claude-like", 0.2, 5)
    assert (request.headers["X-Team"], request.headers["Authorization"]) == ("ops", "Bearer sk-test")
    assert "cache_control" not in str(request.body)


async def test_only_listed_models_can_be_selected(model):
    llm = provider(model, models=["openai/big"], fallbacks=["openai/spare"])
    assert llm.names == llm.select("big").names == ["openai/gpt-4o-mini", "openai/big"]
    assert (await ask(llm.select("openai/big"))).model == "openai/big"
    with pytest.raises(RefusedError, match="openai/gpt-4o-mini, openai/big"):
        llm.select("openai/spare")


async def test_warming_up_sends_nothing_and_closing_is_not_final(model):
    llm = provider(model)
    await llm.warm_up()
    assert model.requests == []
    await ask(llm)
    await llm.aclose()
    assert (await ask(llm)).ending == "finished"


async def test_a_script_that_never_closes_anything_exits_quietly_and_talks_only_to_its_model(model):
    script = f"""
import asyncio, sys
sys.addaudithook(lambda event, args: event == "socket.connect" and print(args[1][1]))
from tests.llm.asking import ask, provider
llm = provider(**{model.settings | {"fallbacks": ["ollama/unknown"]}})
asyncio.run(llm.warm_up())
asyncio.run(ask(llm))
asyncio.run(ask(llm))
"""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", script, cwd=ROOT, stdout=pipe, stderr=pipe)
    ports, errors = await child.communicate()
    assert (child.returncode, errors) == (0, b"")
    assert set(ports.decode().split()) == {model.origin.rpartition(":")[2]}


async def test_providers_can_be_closed_at_once_and_as_a_call_starts(model):
    first, second = provider(model), provider(model, model="hosted_vllm/other")
    await asyncio.gather(ask(first), ask(second))

    *_, answer = await asyncio.gather(first.aclose(), second.aclose(), ask(first))
    assert answer.ending == "finished"
