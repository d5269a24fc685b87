import pytest

from benchmarks.chaos import Load, Question, answer_to, judge_conversation, run
from tests.sims.chat import Posted, Sent, Version


@pytest.mark.timeout(600)
async def test_a_short_chaos_run_leaves_each_message_one_whole_answer(tmp_path):
    """With one round no turn meets three deaths, so however the timing falls, nothing may go wrong."""
    found, figures = await run(1, Load(conversations=8, messages=4, pause=3, rounds=1, calm=2), tmp_path)
    assert {verdict: cases for verdict, cases in found.items() if cases} == {}
    assert figures["messages"] == 32


@pytest.mark.parametrize(
    ("screen", "verdicts"),
    [
        ([answer_to(1), answer_to(2)], []),
        ([answer_to(1)], ["lost"]),
        ([answer_to(1), answer_to(1), answer_to(2)], ["doubled"]),
        ([answer_to(2), answer_to(1)], ["out of order"]),
        ([answer_to(1), answer_to(2)[:20]], ["unfinished"]),
        ([answer_to(1), answer_to(2), "Something went wrong"], ["unfinished"]),
    ],
)
def test_the_judge_sees_each_kind_of_fault(screen, verdicts):
    questions = [Question(n, Sent(f"m{n}", "c", None, "ada", at=n), is_order=False) for n in (1, 2)]
    shown = [Posted("id", "c", None, [Version(0, text)]) for text in screen]
    assert [verdict for verdict, _ in judge_conversation(questions, shown, {"m1": 1, "m2": 2})] == verdicts
