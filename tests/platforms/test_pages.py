from chinwag.platforms.markdown import split
from chinwag.platforms.pages import DraftPages, lay_out


def test_a_growing_draft_is_paginated_from_its_last_pages_only():
    text, lengths = (
        "".join(f"Sentence {number} is here.{' ' if number % 9 else chr(10) * 2}" for number in range(3000)),
        [],
    )
    pages = DraftPages(lambda markdown: lengths.append(len(markdown)) or split(markdown, 1000))
    for end in range(0, len(text), 311):
        pages.of(text[:end])
    assert max(lengths) < 4000
    assert pages.of(text) == split(text, 1000)
    assert pages.of("Another answer") == ["Another answer"]


def test_a_draft_with_long_code_blocks_gets_the_same_pages_as_the_whole():
    text = ("Here it is.\n\n```python\n" + "print('same line')\n" * 60 + "```\n\n" + "Words. " * 90 + "\n\n") * 5
    pages = DraftPages(lambda markdown: split(markdown, 300))
    for end in range(0, len(text), 53):
        assert pages.of(text[:end]) == split(text[:end], 300)


def test_small_print_is_cut_to_fit_with_its_short_lines_whole():
    (page,) = lay_out(["Text"], ["a" * 1000, "Stopped\nby ada.", "b" * 1000], [])
    assert sum(map(len, page.small_print)) == 400
    assert [line[-2:] for line in page.small_print] == ["a…", "a.", "b…"]
    assert page.small_print[1] == "Stopped by ada."
