"""The estimators follow scikit-learn's interface, and leave nothing behind."""

import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")

import scipy.sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nirtrain.sklearn import Classifier, Regressor

EXCEPTIONS = {
    f"check_sample_weight_equivalence_on_{form}_data": "repeating a row changes the batches"
    for form in ("dense", "sparse")
}
X = np.random.default_rng(0).uniform(-1, 1, (150, 3))


@parametrize_with_checks([Classifier(), Regressor()], expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_pipeline_is_cross_validated_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    pipeline = make_pipeline(StandardScaler(), Regressor())
    assert cross_val_score(pipeline, X, X[:, 0] * 3 + 100, cv=2).min() > 0.9
    assert not list(tmp_path.iterdir())


def test_a_frame_with_words_and_gaps_survives_a_pickle():
    frame = pytest.importorskip("pandas").DataFrame(
        {"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")}
    )
    frame.loc[::10, "x"] = None
    labels = np.where(frame.kind == "a", "NA", "01")
    model = Classifier(overrides=["epochs=20"]).fit(frame, labels)
    assert model.score(frame, labels) == 1
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(frame), model.predict_proba(frame)
    )


def test_a_grid_search_sets_epochs_rate_and_folds():
    search = GridSearchCV(Regressor(epochs=30, folds=1), {"lr": np.array([1e-7, 0.01])}, cv=2)
    slow, fast = search.fit(X, X[:, 0]).cv_results_["mean_test_score"]
    assert slow < 0.5 < fast
    config = Regressor(epochs=2, lr=0.02, folds=3).fit(X, X[:, 0]).run_._files["config.yaml"]
    assert all(line in config for line in (b"epochs: 2\n", b"folds: 3\n", b"base: 0.02"))


def test_random_state_none_draws_from_numpys_global_generator():
    def predicted(state):
        return Regressor(epochs=1, folds=1, random_state=state).fit(X, X[:, 0]).predict(X).tolist()

    np.random.seed(3)
    first, second = predicted(None), predicted(None)
    assert first != second and first == predicted(np.random.RandomState(3))


def test_one_number_is_the_weight_of_every_sample():
    model = Regressor(epochs=1, folds=1)
    expected = model.fit(X, X[:, 0], sample_weight=np.full(len(X), 2.0)).predict(X)
    assert np.array_equal(model.fit(X, X[:, 0], sample_weight=2).predict(X), expected)


def test_a_wide_sparse_matrix_is_refused_before_it_is_made_dense(monkeypatch):
    monkeypatch.setattr(scipy.sparse.csr_matrix, "toarray", lambda _: pytest.fail("made dense"))
    with pytest.raises(ValueError, match="50,000 columns"):
        Regressor().fit(scipy.sparse.eye(len(X), 50_000, format="csr"), X[:, 0])


@pytest.mark.parametrize("varying", [1, 2])
def test_a_label_that_training_lacks_is_never_predicted(varying):
    inputs = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.column_stack([np.zeros(200, int), inputs[:, :varying] > 0])
    model = Classifier(folds=1, epochs=10).fit(inputs, labels)
    predicted = model.predict(inputs)
    assert not predicted[:, 0].any() and (predicted == labels).mean() > 0.9
    shapes = [each.shape for each in model.predict_proba(inputs)]
    assert shapes == [(200, len(classes)) for classes in model.classes_]
