"""Users' text in a file that a spreadsheet may open."""

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(text: str) -> str:
    """With an apostrophe before whatever would run as a formula, also once a reader has trimmed its spaces."""
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(FORMULA_STARTS) else text
