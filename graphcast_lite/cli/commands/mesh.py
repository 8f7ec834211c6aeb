"""`graphcast-lite mesh`"""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from graphcast_lite.cli import options


def mesh(
    output: options.Output = Path("meshes"),
    mesh_size: Annotated[int, Option(min=0, max=8, metavar="N", help="The finest level.")] = 6,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the meshes M0, M1, ... and the multi-mesh into a folder, as PLY files."""
    from graphcast_lite.geometry.mesh_files import mesh_files
    from graphcast_lite.weather.writing import check_output, output_file

    files = {output / name: content for name, content in mesh_files(mesh_size).items()}
    for path in files:
        check_output(path, overwrite)
    for path, content in files.items():
        with output_file(path, overwrite) as scratch:
            scratch.write_bytes(content)
        echo(f"Wrote {path}")
