import re

import pytest

from chinwag.core.errors import ToolError
from chinwag.core.log import Entry, Speaker
from chinwag.tools.recall import PAGE, recall


def said(text, **rest):
    return Entry(message={"role": "user", "content": text}, speaker=Speaker(id="s:U1", name="Ada"), at=0, **rest)


async def test_it_finds_what_a_summary_covers_but_not_what_was_undone(session):
    undone = said("the venue is Hall 2")
    summary = Entry(kind="summary", covers=undone.id, message={"role": "user", "content": "A venue was chosen."})
    await session.add_message(said("The Venue is Hall 9"), undone, Entry(kind="undo", undoes=[undone.id]), summary)
    assert await recall("venue") == "[message=1, offset=0: Ada, 1970-01-01 00:00 UTC]\nThe Venue is Hall 9"
    assert "None of the" in await recall("(caterer")


async def test_the_best_match_comes_first_and_the_output_is_bounded(session):
    await session.add_message(said("the locker code is 4417"), *(said(f"code review {'x' * 900}") for _ in range(200)))
    found = await recall("locker code")
    assert "4417" in found.split("\n\n")[0]
    assert len(found) <= PAGE


async def test_its_own_results_are_never_found(session):
    call = {"id": "1", "type": "function", "function": {"name": "recall", "arguments": '{"query": "plum"}'}}
    await session.add_message(
        said("plum"),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "plum"},
    )
    assert (await recall("plum")).count("plum") == 1


async def test_a_long_file_can_be_searched_and_paged_through_without_a_gap(session):
    text = "".join(f"line {number};" for number in range(5000))
    await session.add_message(said("see this", attached=[{"type": "text", "text": text}]), said("thanks"))
    offset = int(re.match(r"\[message=1, offset=(\d+)", await recall("4321;"))[1])
    assert "line 4321;" in (await recall(message=1, offset=offset))[:1000]

    read, where = "", {}
    while True:
        page = await recall(**where)
        assert len(page) < PAGE + 200
        read += re.sub(r"\s*\[.*\]\s*", "", page)
        if not (more := re.search(r"Read on with message=(\d+), offset=(\d+)", page)):
            break
        where = {"message": int(more[1]), "offset": int(more[2])}
    assert read.replace(" ", "") == f"see this\n{text}thanks".replace(" ", "")


async def test_a_message_past_the_end_is_explained(session):
    await session.add_message(said("one"), said("two"))
    with pytest.raises(ToolError, match="There are 2 messages"):
        await recall(message=3)
