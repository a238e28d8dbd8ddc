"""Reading the files that are inlined in a page."""

from importlib.resources import files


def read_assets(package: str, *names: str) -> str:
    """Return the concatenated text of the files `names` in the `assets` directory of `package`."""
    return "\n".join((files(package) / "assets" / name).read_text(encoding="utf-8") for name in names)


def read_style(package: str) -> str:
    """Return the theme that all pages share, followed by the `page.css` of `package`."""
    return read_assets(__package__, "theme.css") + read_assets(package, "page.css")
