"""Every public function has an example in its docstring, and the example works."""

import doctest
import inspect
import shutil

import pytest

import nirtrain
from nirtrain.sklearn import Classifier, Regressor

EXPORTED = [getattr(nirtrain, name) for name in nirtrain.__all__]
METHODS = [
    method
    for name, method in inspect.getmembers(nirtrain.Run, inspect.isfunction)
    if not name.startswith("_")
]
PUBLIC = [*filter(callable, EXPORTED), *METHODS, Classifier, Regressor]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__qualname__)
def test_the_example_works(public, repository, tmp_path, monkeypatch):
    for folder in "configs", "data/fixtures":
        shutil.copytree(repository / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    [example] = doctest.DocTestFinder(recurse=False).find(public, globs={"nirtrain": nirtrain})
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed
