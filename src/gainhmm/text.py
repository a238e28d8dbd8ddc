"""Making untrusted text, such as a file name, safe to print."""

import unicodedata


def escape_unprintable(text: str) -> str:
    """Return `text` with control characters, line breaks and undecodable bytes written as Python escapes."""
    return "".join(
        character if character.isprintable() or unicodedata.category(character) == "Zs" else ascii(character)[1:-1]
        for character in text
    )
