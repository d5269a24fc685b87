import random
from itertools import pairwise

import pytest

from chinwag.core.log import Entry, Speaker, in_context
from chinwag.core.model import ModelSpec
from chinwag.core.prompt import build_messages
from chinwag.llm.history import adapt
from tests.sims.model import faults


def random_entry(chance, log):
    text = chance.choice(["", " \n", None, "hello", "日本語" * chance.randrange(2000)])
    call_id = chance.choice(["a", "b", "c"])
    match chance.choice(["user", "user", "answer", "calls", "calls", "result", "result", "rest"]):
        case "user":
            speaker = chance.choice([None, Speaker(id="x", name="A <b>\nc")])
            kind = chance.choice(["message", "overheard"])
            return Entry(kind=kind, message={"role": "user", "content": text}, speaker=speaker)
        case "answer":
            return Entry(message={"role": "assistant", "content": text, "tool_calls": []})
        case "calls":
            arguments = chance.choice(["", "{}", "[1]", '{"a": ', '{"a": 1}', '{"a": NaN}'])
            function = {"name": "tool", "arguments": arguments}
            calls = [{"id": each, "type": "function", "function": function} for each in chance.choices("abc", k=2)]
            return Entry(message={"role": "assistant", "content": text, "tool_calls": calls})
        case "result":
            return Entry(message={"role": "tool", "tool_call_id": call_id, "content": text})
    earlier = chance.choice(log).id if log else "gone"
    return chance.choice(
        [
            Entry(kind="started", message={"tool_call_id": call_id}),
            Entry(kind="erased"),
            Entry(kind="undo", undoes=[earlier]),
            Entry(kind="summary", covers=earlier, message={"role": "user", "content": "So far."}),
        ]
    )


@pytest.mark.parametrize("seed", range(5))
def test_no_log_yields_a_request_that_a_provider_refuses(seed):
    chance = random.Random(seed)
    for _ in range(300):
        log = []
        for _ in range(chance.randrange(20)):
            log.append(random_entry(chance, log))
        log.append(Entry(message={"role": "user", "content": "And now?"}))
        messages = adapt(build_messages(in_context(log), 4000), ModelSpec("model", 8000, 1000), "openai")
        assert list(faults({"messages": messages})) == []
        roles = [message["role"] for message in messages]
        assert not {("user", "user"), ("assistant", "assistant"), ("tool", "user")} & set(pairwise(roles))
        assert messages[-1]["content"].endswith("And now?")
        assert "NaN" not in str(messages)
