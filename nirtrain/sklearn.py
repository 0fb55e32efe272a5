"""`init`'s recipe for tables, as scikit-learn estimators."""

import math
import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Task
from nirtrain.data.limits import MOST_COLUMNS, check_memory
from nirtrain.extras import require_extra
from nirtrain.jobs.packed import PackedRun, as_value_errors, train_packed
from nirtrain.runs.migration.pickles import migrated_estimator

require_extra("nirtrain.sklearn", "sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import (  # noqa: E402
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Classifier", "Regressor"]

BYTES_PER_CELL = 24
"""The memory that training takes for each cell of a sparse matrix, once it is dense."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The base class of `Classifier` and `Regressor`."""

    def __init__(
        self,
        *,
        epochs: int | None = None,
        lr: float | None = None,
        folds: int | None = None,
        overrides: tuple[str, ...] | list[str] = (),
        random_state: int | np.random.RandomState | None = 0,
        backend: str = "compiled",
        threads: int | None = None,
    ) -> None:
        self.epochs = epochs
        self.lr = lr
        self.folds = folds
        self.overrides = overrides
        self.random_state = random_state
        self.backend = backend
        self.threads = threads

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrated_estimator(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, table: Any, labels: NDArray[Any], task: Task, sample_weight: Any) -> Self:
        columns = self._columns(table, reset=True)
        if np.isscalar(sample_weight) or getattr(sample_weight, "shape", None) == ():
            sample_weight = np.full(len(labels), sample_weight)
        check_consistent_length(next(iter(columns.values())), labels, sample_weight)
        names = ["label"] if labels.ndim == 1 else [f"label {at}" for at in range(labels.shape[1])]
        targets = [_unused(name, columns) for name in names]
        columns |= zip(targets, labels.reshape(len(labels), -1).T, strict=True)
        # Listed as numeric, a far-off label is never taken for the code of a missing value.
        keys: dict[str, Any] = {"task": task, "target": targets, "numeric": targets}
        if sample_weight is not None:
            weight = _unused("sample_weight", columns)
            keys["weight"] = weight
            columns[weight] = column_or_1d(sample_weight, dtype=np.float64)
        overrides = [*self._parameters_as_overrides(), *self.overrides]
        self.run_: PackedRun = train_packed(columns, keys, overrides, self.backend, self.threads)
        return self

    def _parameters_as_overrides(self) -> list[str]:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        folds = "null" if self.folds == 1 else self.folds
        values = {"seed": seed, "epochs": self.epochs, "lr.base": self.lr, "folds": folds}
        return [f"{key}={value}" for key, value in values.items() if value is not None]

    def _columns(self, table: Any, reset: bool) -> dict[str, Any]:
        """Return the columns of `X` by name. A frame keeps its types, and an array is checked."""
        if hasattr(table, "columns"):
            validate_data(self, table, reset=reset, skip_check_array=True)
            parts = _columns_of_frame(table)
        else:
            checks = {
                "dtype": None,
                "accept_sparse": "csr",
                "ensure_all_finite": "allow-nan",
                "ensure_min_samples": 2 if reset else 1,
            }
            array = _dense(validate_data(self, table, reset=reset, **checks))
            parts = list(array.T)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(len(parts))])
        return dict(zip(names, parts, strict=True))

    def _predict(self, table: Any, probabilities: bool = False) -> list[NDArray[Any]]:
        """Return the predictions for each target."""
        check_is_fitted(self, "run_")
        found = self.run_.predict(self._columns(table, reset=False), probabilities)
        return list(found.values()) if isinstance(found, dict) else [found]

    def _labels(self, y: Any, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        checks = {"ensure_2d": False, "accept_sparse": "csr", "input_name": "y"}
        labels = _dense(check_array(y, dtype=dtype, **checks))
        return labels.ravel() if labels.shape[1:] == (1,) else labels


def _columns_of_frame(frame: Any) -> list[Any]:
    if hasattr(frame, "iloc"):  # pandas
        return [column for _, column in frame.items()]
    if hasattr(frame, "get_columns"):  # Polars
        return list(frame.get_columns())
    return list(frame.columns)  # Arrow


def _dense(array: Any) -> NDArray[Any]:
    if not hasattr(array, "toarray"):
        return np.asarray(array)
    if array.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"the sparse matrix has {array.shape[1]:,} columns, which is past the limit of "
            f"{MOST_COLUMNS:,}; keep fewer, or for a bag of words give the text itself"
        )
    with as_value_errors():
        needed = BYTES_PER_CELL * math.prod(array.shape)
        check_memory("the sparse matrix", needed, "keep fewer columns")
    return np.asarray(array.toarray())


def _unused(name: str, columns: dict[str, Any]) -> str:
    return _unused(f"{name} 2", columns) if name in columns else name


def _stacked(columns: list[NDArray[Any]]) -> NDArray[Any]:
    return np.stack(columns, axis=1) if len(columns) > 1 else columns[0]


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn classifier that trains nirtrain's model for tables.

    It takes arrays and data frames, with strings and missing values as they are. If `y` has
    several columns, `classes_` and the result of `predict_proba` are lists with an item for each.

    Args:
        epochs: How many epochs to train. By default it follows from the table's size.
        lr: The learning rate, in place of the one that `nirtrain init` would choose.
        folds: How many networks to train and average. 1 trains a single network.
        overrides: Changes to any other config key, written as for `--set`.
        random_state: The seed. With None, every fit draws a new one.
        backend: `"compiled"`, `"numpy"` or `"cuda"`.
        threads: How many threads to use. By default, one for each core.

    Examples:
        >>> import numpy as np
        >>> from nirtrain.sklearn import Classifier
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> y = np.where(X[:, 0] > 0, "right", "left")
        >>> model = Classifier(folds=2).fit(X, y)
        >>> model.predict([[2.0, 0.0], [-2.0, 0.0]]).tolist()
        ['right', 'left']
        >>> model.predict_proba([[2.0, 0.0]]).round().tolist()
        [[0.0, 1.0]]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of `X` and their classes `y`, and return this estimator."""
        labels = self._labels(y, None)
        check_classification_targets(labels)
        columns = [np.unique_inverse(column) for column in labels.reshape(len(labels), -1).T]
        # A rare label may be absent from a fold. Its column then has nothing to learn.
        varying = [indices for classes, indices in columns if len(classes) > 1]
        if not varying:
            raise ValueError("training needs two classes or more, and y has one class")
        classes = [column.values for column in columns]
        self.classes_: Any = classes if len(classes) > 1 else classes[0]
        return self._fit(X, _stacked(varying), "classification", sample_weight)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predicted class of each row."""
        learnt = self._predict(X)
        indices = self._with_constant_columns(learnt, np.zeros(len(learnt[0]), int))
        return _stacked(list(map(np.take, self._classes_by_column(), indices)))

    def predict_proba(self, X: Any) -> Any:
        """Return each row's probabilities, in the order of `classes_`."""
        learnt = [each.astype(np.float64) for each in self._predict(X, probabilities=True)]
        columns = self._with_constant_columns(learnt, np.ones((len(learnt[0]), 1)))
        columns = [shares / shares.sum(axis=1, keepdims=True) for shares in columns]
        return columns if len(columns) > 1 else columns[0]

    def _classes_by_column(self) -> list[NDArray[Any]]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _with_constant_columns(
        self, learnt: list[NDArray[Any]], constant: NDArray[Any]
    ) -> list[NDArray[Any]]:
        """Return a result for each column of `y`, with `constant` for those that had one class."""
        results = iter(learnt)
        return [next(results) if len(x) > 1 else constant for x in self._classes_by_column()]


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn regressor that trains nirtrain's model for tables.

    It takes arrays and data frames, with strings and missing values as they are. `y` may have
    several columns.

    Args:
        epochs: How many epochs to train. By default it follows from the table's size.
        lr: The learning rate, in place of the one that `nirtrain init` would choose.
        folds: How many networks to train and average. 1 trains a single network.
        overrides: Changes to any other config key, written as for `--set`.
        random_state: The seed. With None, every fit draws a new one.
        backend: `"compiled"`, `"numpy"` or `"cuda"`.
        threads: How many threads to use. By default, one for each core.

    Examples:
        >>> import numpy as np
        >>> from nirtrain.sklearn import Regressor
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = Regressor(folds=2).fit(X, 3 * X[:, 0])
        >>> model.predict([[1.0, 0.0]]).round().tolist()
        [3.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of `X` and their values `y`, and return this estimator."""
        return self._fit(X, self._labels(y, np.float64), "regression", sample_weight)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the predicted value of each row."""
        return _stacked(self._predict(X))
