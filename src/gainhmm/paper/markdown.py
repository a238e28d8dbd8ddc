"""Markdown tables, for the terminal and the manual."""

from collections.abc import Iterable, Sequence

from gainhmm.text import escape_unprintable

_MAX_ALIGNED_WIDTH = 160


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, aligned if it fits a wide terminal. Pipes and control characters in a cell are escaped."""
    header, *body = ([escape_unprintable(cell).replace("|", r"\|") for cell in row] for row in (header, *rows))
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    if sum(widths) + 3 * len(widths) > _MAX_ALIGNED_WIDTH:
        widths = [3] * len(widths)
    lines = (header, ["-" * width for width in widths], *body)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
