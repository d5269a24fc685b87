import random
import re

import pytest
from markdown_it import MarkdownIt

from chinwag.platforms.markdown import map_prose, segments, split


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


def document(seed):
    """Markdown of every kind, in which each word is numbered."""
    dice, count = random.Random(seed), iter(range(10**6))

    def words(most):
        return " ".join(f"w{next(count)}{dice.choice(['', '', '.', '😀'])}" for _ in range(dice.randint(1, most)))

    def lines(shape, most):
        return "\n".join(shape.format(words(6)) for _ in range(dice.randint(1, most)))

    blocks = [
        lambda: words(30),
        lambda: words(400),
        lambda: f"## {words(4)}",
        lambda: lines("- {}", 30),
        lambda: f"```python\n{lines('  {}', 60)}\n```",
        lambda: f"~~~\n{words(300)}\n~~~",
        lambda: f"````md\n```\n{lines('{}', 30)}\n```\n````",
        lambda: f"1. {words(3)}\n\n   ```sh\n{lines('   {}', 40)}\n   ```",
        lambda: f"| name | size |\n|---|--:|\n{lines('| {} | 1 |', 40)}",
    ]
    return "\n\n".join(dice.choice(blocks)() for _ in range(dice.randint(1, 12)))


def words_by_kind(markdown):
    """Each word with whether a real parser shows it as code."""
    return [(word, t.type == "fence") for t in MarkdownIt().parse(markdown) for word in re.findall(r"w\d+", t.content)]


@pytest.mark.parametrize("size", [len, utf16])
def test_pages_fit_and_keep_every_word_as_the_code_or_prose_that_it_was(size):
    for seed in range(150):
        text, limit = document(seed), random.Random(seed).randint(200, 2000)
        pages = split(text, limit, size)
        assert all(page.strip() and size(page) <= limit for page in pages), seed
        assert [word for page in pages for word in words_by_kind(page)] == words_by_kind(text), seed
        assert all(words_by_kind(f"{page}\n\nw0")[-1] == ("w0", False) for page in pages), seed


def test_earlier_pages_stay_the_same_as_a_draft_grows():
    for seed in range(40):
        text = document(seed)
        final = split(text, 400)
        for end in range(1, len(text), 37):
            earlier = split(text[:end], 400)[:-1]
            assert earlier == final[: len(earlier)], (seed, end)


def test_any_jumble_fits_and_keeps_its_letters():
    pieces = ["`", "```", "~~~", "\n", "\n\n", "\r\n", " ", "    ", "|", "|-|\n", "# ", "- ", "é", "é" * 90, "😀" * 50]
    for seed in range(500):
        text = "".join(random.Random(seed).choices(pieces, k=120))
        pages = split(text, 150, utf16)
        assert all(page.strip() and utf16(page) <= 150 for page in pages), seed
        assert "".join(pages).count("é") >= text.count("é"), seed
        assert "".join(piece for _, piece in segments(text)) == text, seed


def test_a_long_code_block_is_reopened_with_its_language():
    pages = split("```python\n" + "print('hello')\n" * 340 + "```", 2000)
    assert len(pages) == 3
    assert all(page.startswith("```python\nprint") and page.endswith("')\n```") for page in pages)


def test_a_very_long_opening_line_is_not_repeated():
    pages = split("```" + "x" * 3000 + "\n" + "line\n" * 400 + "```", 2000)
    assert all(len(page) <= 2000 and page.startswith("```") and page.endswith("\n```") for page in pages)
    assert "".join(pages).count("x") == 3000


@pytest.mark.parametrize("ending", ["", "\n", "\n`", "\n``", "\n```"])
def test_a_draft_has_its_fence_closed(ending):
    assert split(f"Run:\n```sh\nls{ending}", 100) == ["Run:\n```sh\nls\n```"]


def test_a_table_repeats_its_header():
    pages = split("| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 50, 200)
    assert len(pages) == 3
    assert all(page.startswith("| a | b |\n|---|---|\n| 1") for page in pages)


def test_a_heading_stays_with_its_text():
    assert split(f"{'a' * 60}\n\n## Next\n\n{'b' * 60}", 100) == ["a" * 60, f"## Next\n\n{'b' * 60}"]


def test_a_long_paragraph_is_cut_between_sentences():
    assert all(page.endswith("here.") for page in split("One more sentence goes here. " * 40, 200))


def test_lines_can_weigh_more_than_their_length():
    pages = split("# Title\ntext\n" * 20, 1000, lambda line: len(line) + 200 * line.startswith("#"))
    assert [page.count("#") for page in pages] == [4] * 5


@pytest.mark.parametrize("text", ["", " \n\n", "\n" * 5000])
def test_blank_text_has_no_pages(text):
    assert split(text, 100) == []


@pytest.mark.parametrize("unit", ["a", "a\n", "`", "| ", "```\n", "`a``b", "-"])
def test_work_grows_no_faster_than_the_text(unit):
    def measured(repeats):
        seen = []
        split(unit * repeats, 500, lambda line: seen.append(len(line)) or len(line))
        return sum(seen)

    assert measured(20_000) < 12 * measured(2_000)


def test_code_is_told_from_prose():
    text = "a `b` and ``c ` d`` \\`e\n```\nf `g`\n```\nh\n~~~\ni"
    assert map_prose(text, str.upper) == "A `b` AND ``c ` d`` \\`E\n```\nf `g`\n```\nH\n~~~\ni"
    assert [kind for kind, _ in segments("a `b`\n```\nc")] == ["prose", "inline", "prose", "fence"]
