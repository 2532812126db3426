import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and their matrices are too small to gain from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def repository():
    return ROOT


@pytest.fixture(scope="session")
def external_data():
    """Find a folder or file of public data, or skip the test."""

    def find(name):
        path = ROOT / "data" / "external" / name
        if not path.exists():
            pytest.skip(f"data/external/{name} is missing; see data/README.md")
        return path

    return find
