from typing import Annotated

from typer import Option, echo

from graphcast_lite.cli import options

SIZE_HELP = "0.25, 1 or 2.5 degrees. The default is small on a CPU, and otherwise full."


def benchmark(
    size: Annotated[str | None, Option(metavar="full|small|laptop", help=SIZE_HELP)] = None,
    precision: options.Precision = "bfloat16",
    memory: options.Memory = None,
) -> None:
    """Time a step, 10 days and a gradient here. On an H100 or H200, check the fused kernel."""
    from graphcast_lite.benchmarking import device_report

    echo(device_report.benchmark(size, precision, memory))
