"""Write results to their marked sections of docs/benchmarks.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def publish(name: str, text: str, *, write: bool = True, page: Path = PAGE) -> None:
    """Print the text, and put it between `<!-- name -->` and `<!-- /name -->` on the page."""
    print(f"\n{name}\n\n{text}\n", flush=True)
    if write:
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        section = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
        updated, count = section.subn(lambda _: f"{start}\n\n{text}\n\n{end}", page.read_text(encoding="utf-8"))
        if count != 1:
            raise ValueError(f"{page} must contain {start} and {end} once each")
        page.write_text(updated, encoding="utf-8")
