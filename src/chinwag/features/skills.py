"""Folders with a `SKILL.md`. Only a skill's name and description are in the prompt until the model opens it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from chinwag.core.errors import ConfigError, ToolError
from chinwag.core.tools import Tool

FILE = "SKILL.md"
MOST_BYTES, DESCRIPTION_CHARACTERS = 2**20, 1024
LAYOUT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


def load_skills(paths: Iterable[Path]) -> dict[str, Skill]:
    """Each path is a skill's folder, or a folder of them."""
    skills: dict[str, Skill] = {}
    for path in paths:
        if not (files := [path / FILE] if (path / FILE).exists() else sorted(path.glob(f"*/{FILE}"))):
            raise ConfigError(f"There is no {FILE} in {path} or the folders in it. Correct the path under `skills`.")
        for skill in map(_load, files):
            if (same := skills.setdefault(skill.name, skill)) != skill:
                raise ConfigError(f"{same.folder} and {skill.folder} both hold a skill named {skill.name}. Rename one.")
    return skills


def skills_prompt(skills: Mapping[str, Skill]) -> str:
    lines = (f"- {skill.name}: {skill.description}" for skill in skills.values())
    return "\n".join(["Skills. When one fits the task, read it with use_skill first:", *lines])


def skill_tool(skills: Mapping[str, Skill]) -> Tool:
    def use_skill(name: str, file: str = "") -> str:
        """Read a skill's instructions, or a file that they name."""
        if not (skill := skills.get(name)):
            raise ToolError(f"There is no such skill. Choose from: {', '.join(skills)}.")
        if not file:
            return skill.instructions
        try:
            path = (skill.folder / file).resolve()
            if not any(part.startswith(".") for part in path.relative_to(skill.folder).parts) and path.is_file():
                return _read(path)
        except (OSError, ValueError):
            pass
        raise ToolError("The skill's folder holds no such text file.")

    return Tool.from_function(use_skill, read_only=True)


def _read(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES // 2**20} MB")
    return path.read_text(encoding="utf-8-sig")


def _load(file: Path) -> Skill:
    try:
        parts = LAYOUT.match(_read(file))
        head = yaml.load(parts[1], yaml.BaseLoader) if parts else None  # every value stays text
    except (OSError, ValueError) as error:
        raise ConfigError(f"{file} cannot be read as UTF-8 text: {error}.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file} starts with invalid YAML. Put a value that holds a colon in quotes.") from None
    if not (parts and isinstance(head, dict)):
        raise ConfigError(f"{file} must start with `name:` and `description:` between two `---` lines.")
    name, description = head.get("name"), head.get("description")
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name)):
        raise ConfigError(f"{file} needs a `name` of up to 64 letters, digits and hyphens.")
    if not (isinstance(description, str) and 0 < len(description.strip()) <= DESCRIPTION_CHARACTERS):
        raise ConfigError(f"{file} needs a `description` of up to {DESCRIPTION_CHARACTERS:,} characters.")
    return Skill(name, " ".join(description.split()), parts[2].strip(), file.parent.resolve())
