"""Commands that set up a site, and run its edges."""

import json
from pathlib import Path
from typing import Annotated

import typer

from flids.cli.options import Json

commands = typer.Typer()
PANEL = "Your own network"


@commands.command(rich_help_panel=PANEL)
def init(
    edges: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many; 6 if not given.")
    ] = None,
    address: Annotated[str | None, typer.Option(help="Where the controller will listen.")] = None,
    add: Annotated[str | None, typer.Option(metavar="NAME", help="Add an edge.")] = None,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="Shut an edge out.")] = None,
    as_json: Json = False,
) -> None:
    """Make a site in $FLIDS_HOME. Run it again to pass changed settings on to the edges."""
    from flids.operating.initialising import initialise
    from flids_core.site.bundles import Site

    site = Site.here()
    next_step = initialise(site, edges=edges, address=address, add=add, revoke=revoke)
    names = site.controller.settings().edges
    bundles = {name: str(site.edge(name).folder) for name in names}
    if as_json:
        print(json.dumps({"controller": str(site.controller.folder), "edges": bundles}))
    else:
        print(f"The site in {site.home} has {', '.join(names)}.\n{next_step}")


@commands.command(rich_help_panel=PANEL)
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, which will hold secrets.")],
    as_json: Json = False,
) -> None:
    """Copy the controller's folder, with its database, whether or not the controller runs."""
    from flids.operating.backup import back_up
    from flids_core.site.bundles import Site

    back_up(Site.here(), folder)
    print(json.dumps({"output": str(folder)}) if as_json else f"Wrote {folder / 'controller'}.")


@commands.command(rich_help_panel=PANEL)
def edge(
    bundle: Annotated[Path, typer.Argument(help="The edge's folder, from the site's edges/.")],
    interface: Annotated[str, typer.Argument(help="Where the switch's copies arrive.")],
    model: Annotated[Path | None, typer.Option(help="Begin from this detector.")] = None,
    via: Annotated[Path | None, typer.Option(hidden=True)] = None,
    schedule: Annotated[Path | None, typer.Option(hidden=True)] = None,
    fork_server: Annotated[Path | None, typer.Option(hidden=True)] = None,
    repeatable: Annotated[bool, typer.Option("--repeatable", hidden=True)] = False,
) -> None:
    """Run one edge: detect on an interface, and learn with the other edges. Needs root."""
    from edge_servers.edge import run_edge
    from edge_servers.setup import EdgeSetup

    setup = EdgeSetup(
        folder=bundle.absolute(),
        model=model,
        via=via,
        fork_server=fork_server,
        repeatable=repeatable,
    )
    run_edge(setup, interface, schedule)
