"""The manual's examples work, and its links lead somewhere."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest

from tests.sims.model import Answer, ModelSim

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


async def test_the_library_example_runs(redis_url, tmp_path):
    async with ModelSim() as model:
        model.script = lambda request: (
            Answer(f"{request.new_text} has it.")
            if request.after_tools
            else Answer(tools=[("on_call", {"team": "payments"})])
        )
        (tmp_path / "config.yaml").write_text(json.dumps({"llm": model.settings}))
        (program,) = examples(ROOT / "docs/library.md", "python")
        pipe, env = asyncio.subprocess.PIPE, {"REDIS_URL": redis_url, "HOME": str(tmp_path)}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", program, cwd=tmp_path, env=env, stdout=pipe, stderr=pipe
        )
        assert await process.communicate() == (b"Mina has it.\n1 tool call\n", b"")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
