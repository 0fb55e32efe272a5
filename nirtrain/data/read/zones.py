"""How far each date's local clock is ahead of UTC."""

import datetime
import zoneinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column, ZonedColumn
from nirtrain.data.read.dates import Written
from nirtrain.errors import InputError

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def utc_offsets(cells: Column, written: Written) -> NDArray[np.float64]:
    """Return each cell's offset in seconds, or NaN if it states none."""
    fields = written.fields
    sizes = np.nan_to_num(fields["hours"]) * 3600 + np.nan_to_num(fields["minutes"]) * 60
    offsets = np.append(fields["east"] * sizes, np.nan).take(cells.codes)
    if isinstance(cells, ZonedColumn):
        is_typed = cells.codes < 0
        distinct = {id(zone): zone for zone in cells.zones[is_typed]}
        for zone in {repr(zone): zone for zone in distinct.values()}.values():
            rows = np.flatnonzero(is_typed & (cells.zones == zone))
            offsets[rows] = _in_zone(cells.values[rows], _as_tzinfo(zone, cells.name))
    return np.asarray(offsets)


def _in_zone(instants: NDArray[Any], zone: datetime.tzinfo) -> NDArray[np.float64]:
    distinct, inverse = np.unique(instants, return_inverse=True)
    moments = (EPOCH + datetime.timedelta(seconds=each) for each in distinct.tolist())
    offsets = (moment.astimezone(zone).utcoffset() or datetime.timedelta() for moment in moments)
    return np.array([offset.total_seconds() for offset in offsets])[inverse]


def _as_tzinfo(zone: Any, column: str) -> datetime.tzinfo:
    if isinstance(zone, datetime.tzinfo):
        return zone
    if zone == "UTC":
        return datetime.UTC
    try:
        if zone[0] in "+-":
            return datetime.datetime.strptime(zone, "%z").tzinfo or datetime.UTC
        return zoneinfo.ZoneInfo(zone)
    except (ValueError, KeyError, OSError):
        raise InputError(
            f'column "{column}" has the time zone "{zone}", which this machine does not know; '
            "install the package tzdata, or save the dates in local time, without a zone"
        ) from None
