"""Refusing the keys of `data` that a forecast cannot follow."""

from nirtrain.config.data import DataConfig
from nirtrain.data.schema import Schema
from nirtrain.errors import SettingError


def check_forecast(
    config: DataConfig,
    schema: Schema | None,
    targets: list[int],
    others: dict[str, int],
    series: list[int],
) -> None:
    """Check a training table's roles. `schema` is that of a run that this one starts from."""
    if schema and bool(schema.history) != bool(config.horizon):
        had = "forecasts series, and this config has no" if schema.history else "had no"
        raise SettingError(
            ("model", "weights"), f"that run {had} data.horizon; start without model.weights"
        )
    if not config.horizon:
        if series:
            raise SettingError(("data", "series"), "needs data.horizon; say how many steps ahead")
        return
    if "time" not in others:
        raise SettingError(("data", "horizon"), "needs data.time; name the column of dates there")
    if {*targets, *others.values()} & {*series}:
        raise SettingError(
            ("data", "series"), "names a column that has another role; name only the series' ids"
        )
    obstacle = forecast_obstacle(config)
    if obstacle:
        raise SettingError(("data", "horizon"), f"{obstacle}, or remove this")


def forecast_obstacle(config: DataConfig) -> str | None:
    """Return which other key rules a forecast out, and what to do about it."""
    if len(config.targets) > 1:
        return "forecasts one target; train a model for each"
    if config.task == "classification" or config.tags:
        return "forecasts a number, not classes or tags; set data.task to regression"
    if config.group is not None:
        return "validates on later dates of the same series; remove data.group"
    if config.target_scale == "log":
        return "scales each series by itself; remove data.target_scale"
    return None
