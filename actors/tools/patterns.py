"""Compiling a pattern that a person or a model wrote. RE2 takes linear time on any."""

import importlib
from typing import Any

from ...storage.errors import Error
from ...storage.text import path_text


def compile_pattern(
    pattern: str | bytes, name: str = "The pattern", *, any_case: bool = False
) -> Any:
    re2: Any = importlib.import_module("re2")
    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = not any_case
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise Error(f"{name} is not valid RE2: {path_text(error.args[0])}") from error
