"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT...", help="Files, folders, globs, URLs, or era5, ifs, gfs or demo."),
]
Output = Annotated[Path, Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]

MODEL_HELP = (
    "demo, graphcast, graphcast-small, graphcast-operational, a model file, a run folder, "
    "or one of DeepMind's .npz files (with --stats)."
)
ModelName = Annotated[str, Option("--model", metavar="MODEL", help=MODEL_HELP)]
Stats = Annotated[
    Path | None, Option(metavar="DIR", help="Folder of statistics for a DeepMind .npz file.")
]
Precision = Annotated[
    str, Option(metavar="bfloat16|float32", help="Precision of the network's activations.")
]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="Device memory to stay within, such as 8GB.")
]

Lead = Annotated[str, Option(metavar="DURATION", help="How far ahead, such as 10d or 36h.")]
Start = Annotated[
    str | None, Option(metavar="TIME", help="The (first) start in UTC, such as 2022-01-01T06.")
]
End = Annotated[str | None, Option(metavar="TIME", help="The last time of a range, in UTC.")]
Every = Annotated[str | None, Option(metavar="DURATION", help="Spacing of times, such as 12h.")]

Variables = Annotated[
    str | None, Option(metavar="NAMES", help="Only these variables, such as t2m,z.")
]
Levels = Annotated[str | None, Option(metavar="HPA", help="Only these levels, such as 500,850.")]
Region = Annotated[
    str | None, Option(metavar="S,N,W,E", help="Only this box, such as 35,70,-15,30.")
]
AllowCoarse = Annotated[
    bool, Option("--allow-coarse", help="Accept data over twice as coarse as the model's grid.")
]
Assume = Annotated[
    list[str] | None,
    Option(
        metavar="VARIABLE.FACT=VALUE",
        help="State what the input leaves open or gets wrong, such as tp.window=6h, "
        "t2m.units=degC or kind=analysis. Repeatable.",
    ),
]

Coordinator = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Where process 0 of several listens.")
]
Processes = Annotated[int | None, Option(metavar="N", help="How many processes share the job.")]
ProcessId = Annotated[int | None, Option(metavar="N", help="Which of them this is, from 0.")]
