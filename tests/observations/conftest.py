import pytest

from calibkit.observations import read_observations
from calibkit.observations.settings import ObservationSettings


@pytest.fixture
def read(tmp_path):
    """Read observations from the text of a file, or from a path."""

    def read(source, **keys):
        if isinstance(source, str):
            source = source.encode()
        if isinstance(source, bytes):
            (path := tmp_path / "observed.csv").write_bytes(source)
            source = path
        return read_observations(ObservationSettings(**{"file": source, "column": "LE", **keys}))

    return read
