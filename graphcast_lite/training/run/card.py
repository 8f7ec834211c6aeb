"""What a trained model says about itself."""

import logging

import numpy as np
import xarray as xr

from graphcast_lite.model import Card, ModelFile
from graphcast_lite.training.config.plan import Period
from graphcast_lite.training.config.settings import NO_END
from graphcast_lite.training.data.archive import Archive
from graphcast_lite.training.data.split import Split
from graphcast_lite.weather import cf_attributes
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.times import HOUR, format_time

log = logging.getLogger(__name__)

DESCRIPTIVE = ("units", "long_name", "standard_name")
UNKNOWN = "unknown"  # among the training periods, for a parent that does not record its own


def make_card(split: Split, weather: xr.Dataset, parent: ModelFile | None) -> Card:
    """The card of the model that trains on `split` of `weather`."""
    plan, times = split.plan, split.archive.times
    inherited = parent.card if parent else Card()
    earlier = (inherited.training_period or UNKNOWN).split(", ") if parent else []
    periods = [Period(*text.split("/")) for text in earlier if text.count("/") == 1]
    unknown = [UNKNOWN] * (len(periods) < len(earlier))
    if any((period.contains(times) & split.held_out).any() for period in periods):
        log.info("The parent has seen the validation period, which favours it in validation.")
    # The validation period chose the model, so it is part of what the model has seen.
    periods.append(Period(*map(format_time, times[[0, -1]])))
    starts = times[split.training[min(split.training)][:, plan.task.frames - 1]]
    hours = np.unique((starts - starts.astype("datetime64[D]")) / HOUR)
    credits = f"{inherited.license}; {weather.attrs.get('license', '')}".split("; ")
    return Card(
        name=plan.name,
        description=f"Fine-tuned from {inherited.name}" if parent else "",
        license="; ".join(dict.fromkeys(filter(None, credits))),
        training_period=", ".join(unknown + _joined(periods)),
        data_end=None if plan.period.end == NO_END else plan.period.end,
        start_hours=None if (hours % 1).any() else tuple(map(int, hours)),
        variable_attrs=variable_attrs(split.archive, weather, inherited),
    )


def variable_attrs(
    archive: Archive, weather: xr.Dataset, inherited: Card
) -> dict[str, dict[str, str]]:
    """Each variable's units and facts, where they are more than its name implies."""
    forcings = archive.forcings.sources if archive.forcings else {}
    table = {}
    for name in archive.task.variables:
        attrs, usual = (
            getattr(forcings.get(name, weather.get(name)), "attrs", {}),
            cf_attributes(name),
        )
        own = inherited.variable_attrs.get(name, {})
        if attrs:  # the data's facts replace the parent's
            labels = {} if usual else own | attrs
            own = {key: str(labels[key]) for key in DESCRIPTIVE if key in labels}
            facts, implied = (Facts.of(each, name).attrs() for each in (attrs, usual))
            own |= dict(sorted(facts.items() - implied.items()))
        if own:
            table[name] = own
    return table


def _joined(periods: list[Period]) -> list[str]:
    """As ISO 8601 intervals in order, with those that overlap made one."""
    joined: list[list[str]] = []
    for start, end in sorted((str(start), str(end)) for start, end in periods):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return ["/".join(ends) for ends in joined]
