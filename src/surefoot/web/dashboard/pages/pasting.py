"""What comes along when text is pasted into a search."""

_SPACES = " \t\r\n\u00a0\u200b\u202f\u3000\ufeff"


def trimmed(text: str) -> str:
    return text.strip().strip(_SPACES)
