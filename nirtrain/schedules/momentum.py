"""Momentum schedules. `progress` runs from 0 to 1."""

import numpy as np

from nirtrain.config.optimizer import MomentumRampConfig, MomentumScheduleConfig
from nirtrain.schedules.annealing import Floats, cycle


def momenta(progress: Floats, start: float, schedule: MomentumScheduleConfig) -> Floats:
    """Return the momentum at each point: a ramp that then holds, or a cycle along half cosines."""
    if isinstance(schedule, MomentumRampConfig):
        return start + (schedule.to - start) * np.minimum(progress, schedule.over) / schedule.over
    return cycle(progress, schedule.peak, start, schedule.to, start)
