"""What every section of the settings shares."""

import re
from typing import Annotated, Any, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


class ConfigError(Exception):
    """The operator's set-up is wrong. The message names the cause and the fix, and holds no secret."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _read_shorthand(cls, data: Any) -> Any:
        """A null section or list is an empty one, and a list of one needs no brackets."""
        if not isinstance(data, dict):
            return {} if data is None else data
        data = dict(data)
        for name in data.keys() & cls.model_fields.keys():
            field = cls.model_fields[name]
            if data[name] is None and field.default_factory:
                del data[name]
            elif get_origin(field.annotation) is list and isinstance(data[name], str | int | float):
                data[name] = [data[name]]
        return data


def _check_id(value: object) -> str:
    # An id that matches nobody would leave a deny list silently empty.
    text = str(value).strip()
    if re.fullmatch(r"[\d.]+e[+-]?\d+|\d+\.\d+", text, re.IGNORECASE):
        raise ValueError("This id was rounded like a number and has lost digits. Copy it again, and put it in quotes.")
    if type(value) not in (str, int) or not re.fullmatch(r"[\w.:-]+", text):
        raise ValueError("This should be one id, such as U012ABCDEF or 112233445566778899, not a name or a mention.")
    return text


Id = Annotated[str, BeforeValidator(_check_id)]
