import importlib

import pytest


@pytest.fixture
def workflow_module(repository, monkeypatch):
    """Import a workflow's module as its own scripts do, with its siblings in reach."""
    pytest.importorskip("numba")
    pytest.importorskip("empymod")

    def load(workflow, name):
        monkeypatch.syspath_prepend(repository / "workflows" / workflow)
        return importlib.import_module(name)

    return load
