"""The settings of a history that decide its features."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from nirtrain.data.kinds.base import Stored


class Shape(Stored):
    """How much of the past a forecast reads, and what it falls back on."""

    season: PositiveInt
    seasons: PositiveInt
    """The window holds this many seasons."""
    long_season: PositiveFloat | None
    cycles: NonNegativeInt
    """How many long seasons are read."""
    reach: PositiveInt
    """The most steps ahead that the network trains on."""
    typical_level: float
    typical_spread: PositiveFloat
    """These two stand in for a series that has no value yet."""

    @property
    def window(self) -> int:
        return self.season * self.seasons

    @property
    def depth(self) -> int:
        """How many steps before the origin are read."""
        if not self.long_season:
            return self.window

        from nirtrain.data.series.long_season import reach_back

        return max(self.window, reach_back(self.season, self.long_season, self.cycles))
