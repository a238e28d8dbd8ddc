"""Write the table of sources in the bundled models' CREDITS.md from the manifest."""

from benchmarks import page
from gainhmm.models.bundled import DIRECTORY
from gainhmm.paper.markdown import format_markdown_table
from recipes.corpus.manifest import Source, load_sources


def format_origin(source: Source) -> str:
    host, _, name = source.origin.partition(":")
    if host == "github":
        return f"[{name}](https://github.com/{name}/tree/{source.revision})"
    return f"Debian's `{name}` {source.revision}" if name else "`--data`"


def format_credits() -> str:
    rows = ([each.kind, each.credit, each.license, format_origin(each)] for each in load_sources().values())
    return format_markdown_table(["Kind", "Recordings", "License", "Origin"], rows)


if __name__ == "__main__":
    page.publish("sources", format_credits(), page=DIRECTORY / "CREDITS.md")
