"""The manual's examples work, and its links lead somewhere."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest

from chinwag import Config, ToolRegistry
from chinwag.features.extensions import Extensions
from tests.sims.model import Answer, ModelSim

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


# The Slack page's YAML is the app's manifest, which has a test of its own.
WITH_SETTINGS = [page for page in PAGES if examples(page, "yaml") and page.name != "slack.md"]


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


@pytest.mark.parametrize("page", WITH_SETTINGS, ids=lambda page: page.name)
def test_the_settings_examples_load(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in examples(page, "yaml"):
        for name in re.findall(r"\$\{(\w+)", example):
            monkeypatch.setenv(name, "set")
        (tmp_path / "config.yaml").write_text(example)
        assert Config.load().model_fields_set > {"env", "notices"}


async def test_the_tool_and_extension_examples_run(tmp_path):
    (program,) = examples(ROOT / "docs/tools.md", "python")
    exec(program, defined := {})
    assert await defined["tools"].execute_tool("on_call", team="payments") == "Mina"
    (tmp_path / "pager.py").write_text(*examples(ROOT / "docs/extending.md", "python"))
    extensions = Extensions((tools := ToolRegistry()).tool)
    extensions.load([str(tmp_path / "pager.py")])
    assert await tools.execute_tool("on_call", team="payments") == "Mina"
    assert extensions.filters[0]("Bluebird ships") == "[project] ships"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
