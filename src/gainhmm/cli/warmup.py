"""`gainhmm warmup`"""

import click


@click.command("warmup")
def command() -> None:
    """Compile now, so that no later run has to.

    Run it while building a container image. It compiles for this processor, and for any x86-64 with AVX2 or any
    64-bit ARM.
    """
    from gainhmm.engine.warmup import warm_up

    click.echo("Compiling. This takes up to a minute.", err=True)
    click.echo(f"Ready. The compiled code is in {warm_up()}.", err=True)
