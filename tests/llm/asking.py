from chinwag.config.llm import LLMConfig
from chinwag.core.model import ModelRequest
from chinwag.llm.provider import LLMProvider

HELLO = [{"role": "user", "content": "Hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "The weather.", "parameters": CITY}}]


def provider(server=None, **settings):
    return LLMProvider.from_config(LLMConfig(**(server.settings if server else {}) | settings))


class Asker:
    """Keeps what a call showed and what it was billed."""

    def __init__(self):
        self.pieces, self.usages = [], []

    @property
    def shown(self):
        return "".join(self.pieces)

    async def show(self, piece):
        self.pieces.append(piece)

    async def ask(self, llm, messages=HELLO, tools=TOOLS):
        return await llm.complete(ModelRequest(messages, tools, self.show, self.usages.append))


async def ask(llm, messages=HELLO, tools=TOOLS):
    return await Asker().ask(llm, messages, tools)


def in_turn(*answers):
    remaining = iter(answers)
    return lambda request: next(remaining)


def calls_in(completion):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in completion.message["tool_calls"]]
