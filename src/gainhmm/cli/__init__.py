"""The `gainhmm` command.

Each public module of this package is a subcommand of the same name, defined as its `command`. `--help` imports them
all, so they import the library inside their functions.
"""

import logging
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from gainhmm.cli._terminal import guard_standard_streams, interrupt_on_termination, print_message
from gainhmm.errors import GainHmmError
from gainhmm.text import escape_unprintable


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in self.list_commands(ctx) else None

    def main(self, *arguments: Any, **options: Any) -> Any:
        with guard_standard_streams(), interrupt_on_termination():
            try:
                return super().main(*arguments, **options)
            except OSError as error:  # such as --help to a full disk
                print_message(f"Error: {error}")
                sys.exit(1)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GainHmmError as error:
            raise click.ClickException(escape_unprintable(str(error))) from error
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:  # it may quote a file name
            raise click.UsageError(escape_unprintable(error.format_message()), error.ctx) from error


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(self.format(record))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gainhmm")
def main() -> None:
    """Take background noise out of speech."""
    logger = logging.getLogger("gainhmm")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)
