"""Keeps text from being run as a formula: an apostrophe goes in front, and comes off again on import."""

import re

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def escaped(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
