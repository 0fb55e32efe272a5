"""No module of the data or runs packages imports itself by way of others, even only for types."""

import graphlib

import pytest

grimp = pytest.importorskip("grimp")


@pytest.mark.parametrize("package", ["nirtrain.data", "nirtrain.runs"])
def test_there_is_no_import_circle(package):
    imports = grimp.build_graph("nirtrain", cache_dir=None)
    modules = imports.find_descendants(package)
    assert len(modules) > 5
    needs = {name: imports.find_modules_directly_imported_by(name) & modules for name in modules}
    graphlib.TopologicalSorter(needs).prepare()  # its error names a circle
