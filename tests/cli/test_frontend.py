import asyncio
import io
import random
import re

import pytest
from rich.console import Console

from chinwag.cli import rendering
from chinwag.cli.frontend import TerminalFrontend
from chinwag.cli.rendering import GrowingReply, Rendered
from chinwag.core.frontend import ApprovalRequest
from tests.support import until

HOSTILE = "a\x1b]0;title\x07b\x1b[2J\x9b2Jc\rd &#27;[2J &#155; &#13; \u202e \ud800 [x](http://e/\x1b]8;;) [red]e[/red]"
DOCUMENT = """# Plan

Use `List<String>` or List<Integer>,
see [docs](https://example.com/d).

1. one

   more
2. two

10. ten

```python
a = 1

b = 2
```

| x | y |
|---|---|
| 1 | 2 |

> quoted

Done.
"""


def console(terminal=True):
    return Console(file=io.StringIO(), force_terminal=terminal, width=60, height=12, _environ={"TERM": "xterm"})


def lines_of(*renderables):
    screen = console(terminal=False)
    screen.print(*renderables)
    return [line.rstrip() for line in screen.file.getvalue().splitlines() if line.strip()]


async def approve():
    return True


@pytest.mark.parametrize("seed", range(5))
def test_a_streamed_reply_prints_the_same_as_a_whole_one(seed):
    reply, printed = GrowingReply(), []
    for end in sorted(random.Random(seed).sample(range(len(DOCUMENT)), 60)):
        printed += reply.advance(DOCUMENT[:end])
    assert len(printed) > 2
    assert lines_of(*printed, *reply.advance(DOCUMENT, whole=True)) == lines_of(Rendered(DOCUMENT))


def test_angle_brackets_line_breaks_and_link_targets_stay_visible():
    lines = lines_of(Rendered(DOCUMENT))
    assert lines[1:3] == ["Use List<String> or List<Integer>,", "see docs (https://example.com/d)."]


def test_a_long_word_in_a_table_or_in_code_is_wrapped_whole():
    word = "z" * 200
    assert "".join(lines_of(Rendered(f"| a |\n|---|\n| {word} |\n\n```\n{word}\n```"))).count("z") == 400


def test_a_replaced_draft_is_said_to_start_again():
    reply = GrowingReply()
    reply.advance("First try.\n\nMore\n")
    assert lines_of(*reply.advance("Second try.", whole=True)) == ["The reply starts again.", "Second try."]


@pytest.mark.parametrize(("start", "piece"), [("", "Some words.\n\n"), ("```\n", "print(1)\n"), ("", "- item\n")])
def test_parsing_work_grows_no_faster_than_the_reply(start, piece, monkeypatch):
    parsed = []
    parse = rendering.PARSER.parse
    monkeypatch.setattr(rendering.PARSER, "parse", lambda text: parsed.append(len(text)) or parse(text))
    reply, text = GrowingReply(), start + piece * (30_000 // len(piece))
    for end in range(0, len(text), 200):
        reply.advance(text[:end])
    assert sum(parsed) < 12 * len(text)
    assert len(reply.preview(9).markdown) <= rendering.PREVIEW_CHARACTERS


def test_the_preview_of_a_long_block_is_its_last_screenful():
    reply = GrowingReply()
    reply.advance("```\n" + "".join(f"# line {number}\n" for number in range(2000)))
    assert lines_of(reply.preview(3)) == ["# line 1997", "# line 1998", "# line 1999"]


async def test_the_draft_and_running_tools_show_before_the_reply_is_finished():
    screen = console()
    with TerminalFrontend(screen, screen, approve) as frontend, frontend.show_transient("Running search"):
        await frontend.update("So **far**")
        await until(lambda: "So \x1b[1mfar" in screen.file.getvalue() and "Running search" in screen.file.getvalue())


@pytest.mark.parametrize("terminal", [True, False])
async def test_nothing_from_a_model_or_a_tool_can_control_the_terminal(terminal):
    screen = console(terminal)
    with TerminalFrontend(screen, screen, approve) as frontend, frontend.show_transient(HOSTILE):
        await frontend.update(HOSTILE)
        await asyncio.sleep(0)
        await frontend.ask_approval([ApprovalRequest("1", HOSTILE, {"text": HOSTILE})])
        frontend.add_note(HOSTILE)
        await frontend.finish(f"{HOSTILE}\n\n```\n{HOSTILE}\n```")
    ours = r"\x1b\[([\d;]*m|\?25[hl]|2K|1A)|\r(?=\x1b)"
    shown = re.sub(ours, "", screen.file.getvalue())
    assert shown.replace("\n", "").isprintable()
    assert "[red]e[/red]" in shown and r"\u202e" in shown


async def test_a_pipe_gets_only_the_finished_reply():
    out, err = console(terminal=False), console(terminal=False)
    with TerminalFrontend(out, err, approve) as frontend:
        await frontend.update("A draft")
        frontend.add_note("Note.")
        frontend.add_note("Note.")
        await frontend.finish(DOCUMENT.strip())
    assert (out.file.getvalue(), err.file.getvalue()) == (DOCUMENT, "Note.\n")
