"""Time graphcast-lite, and any peers, side by side. Each row runs in a process of its own.

    python benchmarks/speed.py --size small --case step gradient
    python benchmarks/speed.py --size full --case step --variant memory=6GB precision=float32
    python benchmarks/speed.py --peer "deepmind=/path/to/python benchmarks/peers/deepmind.py"

A variant is `key=value,...` with `precision`, `memory` or an environment variable (XLA_FLAGS).
A peer is a command. It is given `FOLDER CASE PRECISION REPEATS STEPS`, where FOLDER has the
model in DeepMind's format and `weather.nc`. Its last line is JSON: `seconds` and `device_bytes`, or
`{}` for a case that it lacks. If it saves a `step.nc` there, that is compared with our step.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

CASES = {
    "step": "one step, with normalisation",
    "gradient": "the one-step loss and its gradient",
    "rollout": "a warm forecast, each step handed over and dropped",
    "forecast": "a warm forecast, every field kept in host memory",
    "cold": "the command, to the first step on disk, with an empty cache",
    "warm": "the same in a second process",
    "graph": "building the graph",
    "limit": "a step's matrix products alone, at the best rate that XLA reaches",
}
OURS = [sys.executable, str(Path(__file__).with_name("speed_cases.py"))]


def measure(command: list[str], environment: dict[str, str]) -> dict[str, float]:
    """What the command reports, and its peak resident memory."""
    with TemporaryFile("w+") as output:
        process = subprocess.Popen(command, env=os.environ | environment, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if status:
            return {"failed": status}
        result = json.loads(output.read().splitlines()[-1])
    return result and {**result, "host_bytes": usage.ru_maxrss * 1024}


def row(name: str, result: dict[str, float], ours: float | None) -> str:
    if "seconds" not in result:
        return f"  {name:28} {'failed' if result else 'not offered'}"
    text = f"  {name:28} {result['seconds']:10.4f} s"
    text += f" {result['seconds'] / ours:6.2f}x" if ours else " " * 8
    for place in ("device", "host"):
        if size := result.get(f"{place}_bytes"):
            text += f"  {place} {size / 2**30:.2f} GiB"
    return f"{text}  {result.get('note', '')}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:10}{what}" for name, what in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--size", nargs="+", default=["laptop", "other", "small", "full"])
    parser.add_argument("--case", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--variant", nargs="+", default=["precision=bfloat16"])
    parser.add_argument("--peer", nargs="+", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--repeats", type=int, default=5, help="warm runs to take the median of")
    parser.add_argument("--steps", type=int, default=40, help="of the rollout and forecast cases")
    options = parser.parse_args()

    variants = {
        text: dict(setting.split("=", 1) for setting in text.split(",")) for text in options.variant
    }
    precision = next(iter(variants.values())).get("precision", "bfloat16")
    same = json.dumps({"precision": precision})
    peers = dict(peer.split("=", 1) for peer in options.peer)
    for size in options.size:
        with TemporaryDirectory() as folder:
            print(subprocess.check_output([*OURS, folder, "prepare", size], text=True), end="")
            cache = {"GRAPHCAST_LITE_CACHE": f"{folder}/cache0"}
            for case in options.case:
                print(f"{size}: {CASES[case]}", flush=True)
                first = None
                for number, (name, settings) in enumerate(variants.items()):
                    keywords = {key: value for key, value in settings.items() if key.islower()}
                    keywords |= {"repeats": options.repeats, "steps": options.steps}
                    environment = {key: value for key, value in settings.items() if key.isupper()}
                    environment["GRAPHCAST_LITE_CACHE"] = f"{folder}/cache{number}"
                    result = measure([*OURS, folder, case, json.dumps(keywords)], environment)
                    first = first or result.get("seconds")
                    print(row(name, result, first), flush=True)
                for name, command in peers.items():
                    arguments = [folder, case, precision, str(options.repeats), str(options.steps)]
                    result = measure([*shlex.split(command), *arguments], {})
                    if Path(folder, "step.nc").exists():
                        result["note"] = measure([*OURS, folder, "compare", same], cache).get(
                            "note"
                        )
                    print(row(name, result, first), flush=True)


if __name__ == "__main__":
    main()
