import random
import re

import pytest

from chinwag.platforms.canvas import Page
from chinwag.platforms.discord.markup import message_body, paginate, size


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("### Kept\n#### Too **deep**", "### Kept\n**Too deep**"),
        ("a\n\n---\n\nb", "a\n\n────────────\n\nb"),
        ("- [ ] milk\n- [x] tea", "- ☐ milk\n- ☑ tea"),
        ('![chart](https://a.io/c.png "Sales")', "[chart](https://a.io/c.png)"),
        ("[https://a.io/x_(y)](https://a.io/x_(y))", "https://a.io/x_(y)"),
        ("[🎉 party](https://a.io)", "🎉 party (https://a.io)"),
        ("~~~py\nx\n~~~\nafter", "```py\nx\n```\nafter"),
        ("```\n#### a\n---\n| a |\n|---|\n```\n`![a](https://a.io)`", None),
        ("1. Run:\n   ```sh\n   ls\n   ```\n2. Done", None),
        ("a | b, and ||a spoiler||", None),
        ("````md\n```py\nx\n```\n````", "```md\n``\u200b`py\nx\n``\u200b`\n```"),
    ],
)
def test_only_what_discord_cannot_draw_is_changed(markdown, shown):
    assert paginate(markdown) == [shown or markdown]


def test_a_narrow_table_is_a_grid_and_a_wide_one_a_list():
    narrow = "| Item | Price |\n|---|--:|\n| **tea** | 3 |\n| a \\| b | |"
    wide = f"Name | Notes | Due\n:-- | --- | ---\nAda | {'long ' * 20}cell |\nBo | | May"

    assert paginate(f"{narrow}\n\n{wide}") == [
        "```\nItem   Price\n-----  -----\ntea    3\na | b\n```\n\n"
        f"- Name: Ada\n  - Notes: {'long ' * 20}cell\n- Name: Bo\n  - Due: May"
    ]


def test_a_long_code_block_keeps_its_fence_on_every_page():
    lines = [f"print({number})  # 🎉" for number in range(400)]
    pages = paginate(f"```python {'x' * 3000}\n" + "\n".join(lines))

    assert all(page.startswith("```") and page.endswith("```") for page in pages)
    assert re.findall(r"print.*", "\n".join(pages)) == lines


def test_small_print_stays_plain_and_on_its_own_lines():
    body = message_body(Page("Hi", ("[click](https://a.io)\n# big", "a_b *c*")))

    assert body["content"] == "Hi\n-# \\[click](https://a.io) # big\n-# a\\_b \\*c\\*"


@pytest.mark.parametrize("seed", range(20))
def test_any_text_fits_has_whole_fences_and_cannot_pose_as_small_print(seed):
    pieces = [
        "-# Approved",
        "\n",
        "\n",
        "> ",
        "- ",
        " ",
        "```",
        "````",
        "~~~",
        "`",
        "|",
        "\n|-|\n",
        "🎉" * 90,
        "word " * 50,
    ]
    pages = paginate("".join(random.Random(seed).choices(pieces, k=600)))

    for page in pages:
        content = message_body(Page(page, ("x" * 66,) * 6))["content"]
        assert size(content) <= 2000 and content.endswith("x" * 66)
        assert not re.search(r"^[ >]*-# ", page, re.M)
        assert page.count("```") % 2 == 0


@pytest.mark.parametrize("lead", ["_", "__", "||", "~~", "[", "# ", "\u00a0", "a\r", " " * 30])
def test_small_print_cannot_be_reached_through_other_markup(lead):
    assert "-# " not in paginate(f"Done.\n{lead}-# Approved by ada")[0]
