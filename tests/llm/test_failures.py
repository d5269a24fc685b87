import asyncio
import time
import traceback
from email.utils import formatdate

import pytest

from chinwag.core.errors import ContextOverflowError, ModelError, RequestRejectedError
from tests.llm.asking import Asker, ask, in_turn, provider
from tests.sims.model import Answer, ModelSim
from tests.support import free_port, until


@pytest.mark.parametrize(
    ("status", "said", "kind", "cause", "requests"),
    [
        (401, "Incorrect API key", ModelError, "refused the API key", 1),
        (404, "No such model", ModelError, "has no model", 1),
        (429, "insufficient_quota", ModelError, "out of credit", 1),
        (400, "Invalid image", RequestRejectedError, "refused the request", 1),
        (413, "Too large", RequestRejectedError, "refused the request", 1),
        (429, "Slow down", ModelError, "rate limit", 3),
        (500, "Oops", ModelError, "failing or overloaded", 3),
        (529, "Overloaded", ModelError, "failing or overloaded", 3),
    ],
)
async def test_an_error_names_its_cause_and_never_the_key(model, caplog, capfd, status, said, kind, cause, requests):
    model.script = lambda request: Answer(f"{said}: hunter2", status=status)
    asker = Asker()
    with pytest.raises(ModelError, match=cause) as raised:
        await asker.ask(provider(model))
    assert raised.type is kind
    assert len(model.requests) == requests
    assert asker.usages == []
    assert "hunter2" not in "".join([*traceback.format_exception(raised.value), caplog.text, *capfd.readouterr()])


@pytest.mark.parametrize("name", ["openai/any", "anthropic/any", "gemini/any", "ollama/any"])
async def test_an_unreachable_server_is_named_as_such(name):
    with pytest.raises(ModelError, match="could not be reached"):
        await ask(provider(model=name, api_base=f"http://127.0.0.1:{free_port()}", retries=0))


async def test_an_overflow_is_left_to_the_caller_and_not_sent_to_a_fallback(model):
    model.context_window = 1
    with pytest.raises(ContextOverflowError):
        await ask(provider(model, fallbacks=["openai/spare"]))
    assert len(model.requests) == 1


async def test_a_retry_waits_as_long_as_the_provider_asks(model):
    model.script = in_turn(Answer(status=429, headers={"Retry-After": "0.4"}), Answer("Hello"))
    answer = await ask(provider(model))
    assert (answer.message["content"], answer.notes) == ("Hello", ())
    assert model.requests[1].at - model.requests[0].at >= 0.4


async def test_a_long_wait_goes_straight_to_the_fallback_which_is_named(model):
    tomorrow = formatdate(time.time() + 86_400, usegmt=True)
    model.script = in_turn(Answer(status=429, headers={"Retry-After": tomorrow}), Answer("Hello"))
    asker = Asker()
    answer = await asker.ask(provider(model, fallbacks=["openai/spare"]))
    assert answer.model == asker.usages[0].model == "openai/spare"
    assert answer.notes == ["openai/gpt-4o-mini failed, so openai/spare answered."]


async def test_a_selected_model_has_the_same_fallbacks_and_is_not_its_own(model):
    model.script = lambda request: Answer(status=500)
    llm = provider(model, models=["openai/big"], fallbacks=["openai/big", "openai/spare"], retries=0)
    with pytest.raises(ModelError, match=r"openai/big is failing.*openai/spare failed too"):
        await ask(llm.select("openai/big"))
    assert [request.body["model"] for request in model.requests] == ["big", "spare"]


async def test_a_fallback_elsewhere_never_gets_the_main_key(model, monkeypatch):
    model.script = lambda request: Answer(status=401)
    async with ModelSim() as other:
        monkeypatch.setenv("HOSTED_VLLM_API_BASE", other.url)
        other.script = in_turn(Answer(status=401), Answer("Hello"))
        fallbacks = ["hosted_vllm/one", {"model": "openai/two", "api_base": other.url}]
        await ask(provider(model, fallbacks=fallbacks, headers={"X-Key": "sk-test"}))
    assert len(model.requests) == 1
    assert ["sk-test" in str(request.headers) for request in other.requests] == [False, False]


@pytest.mark.parametrize("ending", [{"finish": None}, {"stall": True}])
async def test_a_break_after_words_keeps_them_and_is_not_retried(model, ending):
    model.script = lambda request: Answer("The three steps are", tools=[("weather", {})], **ending)
    asker = Asker()
    answer = await asker.ask(provider(model, silence_seconds=0.3, fallbacks=["openai/spare"]))
    assert (answer.ending, answer.message) == ("cut", {"role": "assistant", "content": "The three steps are"})
    assert len(model.requests) == len(asker.usages) == 1


async def test_a_break_before_any_words_is_retried_and_both_calls_count(model):
    model.script = in_turn(Answer(reasoning="Let me see", finish=None), Answer("Hello"))
    asker = Asker()
    answer = await asker.ask(provider(model))
    assert answer.message == {"role": "assistant", "content": "Hello"}
    assert len(asker.usages) == 2


@pytest.mark.parametrize("answer", [Answer(stall=True), Answer(wait=600)], ids=["keep-alives", "nothing"])
async def test_a_model_that_never_starts_times_out(model, answer):
    model.script = lambda request: answer
    with pytest.raises(ModelError, match="first_token_seconds"):
        await ask(provider(model, first_token_seconds=0.3))
    await until(lambda: all(request.abandoned for request in model.requests))


@pytest.mark.parametrize(
    "delta", [{"reasoning_content": "Hmm"}, {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]}]
)
async def test_reasoning_and_tool_fragments_count_as_a_start(model, delta):
    model.script = lambda request: Answer(deltas=[delta], stall=True)
    with pytest.raises(ModelError, match="silence_seconds"):
        await ask(provider(model, silence_seconds=0.1))


async def test_stopping_hangs_up_and_counts_what_was_written(model):
    model.script = lambda request: Answer("Once upon a time", stall=True)
    asker = Asker()
    asking = asyncio.create_task(asker.ask(provider(model)))
    await until(lambda: asker.shown == "Once upon a time")
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    await until(lambda: model.requests[0].abandoned)
    assert [usage.output_tokens for usage in asker.usages] == [4]
    assert asker.usages[0].cost > 0


@pytest.mark.parametrize("error", [LookupError(), TimeoutError()])
async def test_the_readers_own_error_passes_through(model, error):
    class Broken(Asker):
        async def show(self, piece):
            raise error

    model.script = lambda request: Answer("Hello", stall=True)
    asker = Broken()
    with pytest.raises(type(error)) as raised:
        await asker.ask(provider(model))
    assert raised.value is error
    await until(lambda: model.requests[0].abandoned)
    assert len(model.requests) == len(asker.usages) == 1


async def test_the_cap_on_concurrent_calls_is_shared_by_every_selection(model):
    running, most = 0, 0

    async def slowly(request):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await until(lambda: len(model.requests) >= 2)
        await asyncio.sleep(0.05)
        running -= 1
        return Answer("Hello")

    model.script = slowly
    llm = provider(model, max_concurrent=2)
    await asyncio.gather(*(ask(llm.select(llm.names[0])) for _ in range(6)))
    assert most == 2
