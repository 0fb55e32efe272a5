"""Keeps features on disk, by the hash of their picture. An unusable cache only costs time."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from nirtrain.data import cache

Features = dict[bytes, NDArray[np.float32]]


class FeatureCache:
    def __init__(self, recipe: str) -> None:
        """`recipe` is all that the features depend on, besides the picture."""
        name = hashlib.sha256(recipe.encode()).hexdigest()[:32]
        self._path = cache.folder() / f"features-{name}.sqlite"

    def read(self, keys: Sequence[bytes]) -> Features:
        found: Features = {}
        if self._path.exists():
            cache.mark_used(self._path)
            with suppress(OSError, sqlite3.Error), self._opened() as database:
                placeholders = ",".join("?" for _ in keys)
                query = f"SELECT * FROM features WHERE key IN ({placeholders})"
                for key, values, crc in database.execute(query, keys):
                    if isinstance(values, bytes) and isal_zlib.crc32(key + values) == crc:
                        found[key] = np.frombuffer(values, np.float32)
        return found

    def write(self, features: Mapping[bytes, NDArray[np.float32]]) -> None:
        rows = [(key, row.tobytes()) for key, row in features.items()]
        size = sum(len(values) for _, values in rows)
        if size > cache.limit():
            return
        with suppress(OSError, sqlite3.Error):
            cache.make_room(size)
            with self._opened() as database:
                database.executemany(
                    "REPLACE INTO features VALUES (?, ?, ?)",
                    [(key, values, isal_zlib.crc32(key + values)) for key, values in rows],
                )

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as db, db:
                db.execute("PRAGMA synchronous = OFF")  # every row has a checksum
                db.execute("CREATE TABLE IF NOT EXISTS features (key PRIMARY KEY, value, crc)")
                yield db
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):  # busy, full or read-only
                self._path.unlink()
            raise
