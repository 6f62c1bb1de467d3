"""Booleans as labelling tools and spreadsheets spell them."""

_TRUE = frozenset(["1", "1.0", "true", "t", "yes", "y", "on"])
_FALSE = frozenset(["0", "0.0", "false", "f", "no", "n", "off", "", "none", "null", "nan"])


def parse_boolean(value: object, name: str) -> bool:
    """Return `value` as a boolean, false if it is missing. `name` starts the error message."""
    text = str(value).strip().lower()
    if text not in _TRUE | _FALSE:
        raise ValueError(f"{name} must be true or false, yes or no, or 1 or 0, got {value!r}")
    return text in _TRUE
