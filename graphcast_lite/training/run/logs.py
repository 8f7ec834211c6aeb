"""The record of a run: two CSV files, the same for TensorBoard, and a picture of the losses."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
from tensorboardX import SummaryWriter

from graphcast_lite.model import Task
from graphcast_lite.training.validation import Scores
from graphcast_lite.weather.times import HOUR, format_duration

TRAINING, VALIDATION = "training.csv", "validation.csv"


class Metrics:
    """Appends to the files as training goes."""

    def __init__(self, folder: Path, task: Task, update: int) -> None:
        """Forgets what came after `update`: a resumed run is about to do that again."""
        self.folder, self.task = folder, task
        for name in (TRAINING, VALIDATION):
            _rewind(folder / name, update)
        events = str(folder.resolve() / "tensorboard")
        self.board = SummaryWriter(events, purge_step=update + 1 if update else 0)

    def training(self, update: int, losses: np.ndarray, **others: float) -> None:
        """A row with the loss, each variable's share of it, and `others`."""
        shares = {f"loss/{name}": losses[part].sum() for name, part in self.task.slices.items()}
        row = {"loss": losses.sum(), **others, **shares}
        self._append(TRAINING, update, row)
        for key, value in row.items():
            self.board.add_scalar(f"training/{key}", value, update)

    def validation(self, update: int, scores: Scores) -> None:
        """A row for each lead. TensorBoard gets the longest."""
        labels = [name + (f"/{level:g}" if level else "") for name, level, _ in self.task.outputs]
        for step, (loss, persistence) in enumerate(
            zip(scores.loss, scores.persistence_loss, strict=True)
        ):
            lead = (step + 1) * self.task.step
            row = {"loss": loss, "persistence_loss": persistence}
            for channel in np.flatnonzero(~np.isnan(scores.by_channel["persistence_rmse"][step])):
                for name, values in scores.by_channel.items():
                    row[f"{name}/{labels[channel]}"] = values[step, channel]
            self._append(VALIDATION, update, {"lead_hours": lead / HOUR, **row})
        for key, value in row.items():
            self.board.add_scalar(f"validation_{format_duration(lead)}/{key}", value, update)

    def draw(self) -> None:
        """Plot the losses so far in loss.png."""
        from matplotlib.figure import Figure  # slow to import, so not before it is needed

        if not (self.folder / TRAINING).exists():
            return
        figure = Figure((7, 4), layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": "update", "ylabel": "loss"})
        for steps, rows in pd.read_csv(self.folder / TRAINING).groupby("steps"):
            axes.plot(rows["update"], rows["loss"], lw=1, label=f"training, {steps}-step")
        if (self.folder / VALIDATION).exists():
            table = pd.read_csv(self.folder / VALIDATION)
            means, leads = table.groupby("update").mean(), table["lead_hours"].nunique()
            axes.plot(means["loss"], "ko-", ms=3, label=f"validation, {leads}-step")
            axes.plot(means["persistence_loss"], "k:", label="persistence on the same")
        axes.set_ylim(bottom=0)
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
        figure.savefig(self.folder / "loss.png", dpi=130)

    def close(self) -> None:
        """Finish the files."""
        self.board.close()
        self.draw()

    def _append(self, name: str, update: int, row: dict[str, float]) -> None:
        with (self.folder / name).open("a", newline="", encoding="utf-8") as file:
            header = [] if file.tell() else [["update", *row]]
            csv.writer(file).writerows([*header, [update, *(f"{v:.7g}" for v in row.values())]])


def _rewind(path: Path, update: int) -> None:
    if not update:
        path.unlink(missing_ok=True)
    elif path.exists():
        with path.open("r+b") as file:
            header, *rows = file.readlines() or [b""]
            kept = [r for r in rows if r.endswith(b"\n") and int(r.split(b",")[0]) <= update]
            file.truncate(len(header) + sum(map(len, kept)))
