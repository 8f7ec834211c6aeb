"""Which executor carries out a schedule."""

from graphcast_lite.network.execution.executor import Executor
from graphcast_lite.network.execution.hopper.fused import FusedExecutor
from graphcast_lite.network.execution.schedule import Schedule


def executor_for(schedule: Schedule) -> Executor:
    """The fused kernel if the schedule asks for it, and otherwise XLA."""
    return FusedExecutor(schedule) if schedule.kernel else Executor(schedule)
