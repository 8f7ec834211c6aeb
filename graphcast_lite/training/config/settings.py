"""What a user can ask of a training run. What is left as None, `defaults` chooses."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from graphcast_lite.network import Architecture
from graphcast_lite.training.losses import LOSSES, Loss
from graphcast_lite.weather.times import format_duration, format_time, parse_duration, parse_time
from graphcast_lite.weather.variables import canonical_name

MOST_UPDATES = 10**9
PYTHON = "python:"  # and its name: how a config file records a Python loss
NO_END = "none"  # as data.end, lifts the one that a parent model passes on


def _listed(value: object) -> object:
    """`t2m,z` and a lone `500` are lists too, as they are on the command line."""
    if isinstance(value, str):
        return [part.strip() for part in value.strip("[]").split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def _loss(value: object) -> object:
    if callable(value) or (isinstance(value, str) and (value in LOSSES or PYTHON in value)):
        return value
    raise ValueError(f"choose {', '.join(LOSSES)} or, from Python, a function; not {value!r}.")


def loss_name(loss: str | Loss) -> str:
    """A loss as a config file has it."""
    return loss if isinstance(loss, str) else PYTHON + getattr(loss, "__name__", "function")


def _time(value: object) -> str:
    return format_time(parse_time(str(value)))


Name = Annotated[str, AfterValidator(canonical_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Levels = Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(_listed)]
Time = Annotated[str, BeforeValidator(_time)]
End = Annotated[str, BeforeValidator(lambda value: value if value == NO_END else _time(value))]
Duration = Annotated[str, BeforeValidator(lambda value: format_duration(parse_duration(value)))]
Steps = Annotated[int, Field(ge=1, le=1000)]
Members = Annotated[int, Field(ge=2, le=32)]
LossChoice = Annotated[
    str | Loss, PlainValidator(_loss), PlainSerializer(loss_name, when_used="json")
]


class Table(BaseModel):
    """A table of a config file. docs/training.md explains each key."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Data(Table):
    """What the model reads and predicts, and from which period."""

    variables: Names | None = None  # read and predicted
    outputs: Names | None = None  # predicted only
    static: Names | None = None
    forcings: Names | None = None  # read and never predicted: computed, or from data
    add: Names = ()  # to the lists above, wherever they came from
    drop: Names = ()
    levels: Levels | None = None
    grid: Literal["data", "model"] | Annotated[float, Field(ge=0.05, le=90)] | None = None
    time_step: Duration | None = None
    frames: int | None = Field(None, ge=1, le=64)
    start: Time | None = None
    end: End | None = None


class Validation(Table):
    """The period that is held out, and how it is scored."""

    start: Time | None = None
    end: Time | None = None
    fraction: float = Field(0.1, ge=0, lt=1)  # held out at the end, if no period is given
    lead: Duration | None = None
    samples: int = Field(32, ge=1)
    every: int | None = Field(None, ge=1)  # updates
    members: Members = 4  # of a model with noise


class Stage(Table):
    """A run of updates with one learning-rate schedule and one loss."""

    updates: int = Field(ge=0, le=MOST_UPDATES)
    steps: Steps = 1
    final_steps: Steps | None = None  # the rollout grows evenly to this length
    learning_rate: float = Field(1e-3, ge=0)  # at its peak
    warmup: int = Field(0, ge=0)  # updates
    decay: Literal["cosine", "linear", "none"] = "cosine"
    loss: LossChoice | None = None  # in place of the config's
    augment: bool = True  # whether the config's [augment] applies


class Optimizer(Table):
    """The optimiser of all stages."""

    name: Literal["adamw", "muon", "soap"] = "adamw"
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.95, ge=0, lt=1)
    weight_decay: float = Field(0.1, ge=0)
    clip: float = Field(32.0, gt=0)
    average: float = Field(0.999, ge=0, lt=1)  # decay of the weights' running mean; 0 for none


class Augment(Table):
    """Random changes to each training sample."""

    rotate: bool = False
    mirror: bool = False
    noise: float = Field(0.0, ge=0)  # in units of a variable's typical change over one step


class Config(Table):
    """The request. `defaults.make_plan` turns it into a `Plan`."""

    name: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    updates: int | None = Field(None, ge=0, le=MOST_UPDATES)  # scales all stages
    batch_size: int | None = Field(None, ge=1, le=65536)  # over all devices
    microbatch: int | None = Field(None, ge=1)  # samples on one device at a time
    precision: Literal["bfloat16", "float32"] | None = None
    checkpoint_every: Annotated[int, Field(ge=1)] | Duration = Field("5min", validate_default=True)
    loss: LossChoice | None = None
    members: Members = 2  # rolled out for each sample, by a model with noise
    freeze: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    initial_weights: Literal["differences", "plain"] = "differences"
    data: Data = Data()
    validation: Validation = Validation()
    model: Architecture = Architecture()  # only the keys that are given count
    loss_weights: dict[Name, Annotated[float, Field(ge=0)]] = {}
    optimizer: Optimizer = Optimizer()
    augment: Augment = Augment()
    stages: tuple[Stage, ...] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _periods_run_forward(self) -> Self:
        periods: dict[str, Data | Validation] = {"data": self.data, "validation": self.validation}
        for name, period in periods.items():
            if period.start and period.end and NO_END != period.end < period.start:
                raise ValueError(f"{name}.end is before {name}.start")
        return self
