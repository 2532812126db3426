from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import calibkit as ck
from calibkit.records import fingerprint
from calibkit.storage.stages import FORMAT_VERSION, StageFolder, read_stage, write_stage
from calibkit_surrogates.hdf5 import write_tree


@dataclass(frozen=True)
class Record:
    text: str
    number: float
    table: dict[str, np.ndarray]
    parts: tuple["Record", ...] = ()
    optional: "Record | None" = None


tables = st.dictionaries(
    st.text(max_size=6),
    arrays.arrays(st.sampled_from([float, int, bool]), arrays.array_shapes(min_side=0, max_side=3)),
    max_size=3,
)
leaves = st.builds(Record, st.text(), st.floats().map(np.float64), tables)
records = st.builds(
    Record, st.text(), st.floats(), tables, st.tuples(leaves, leaves), st.none() | leaves
)


@given(record=records)
def test_any_record_comes_back_whole(record, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "record.h5"
    write_stage(path, "inputs", record)
    back = read_stage(path, Record, "inputs")
    assert isinstance(back.parts[0], Record)
    assert fingerprint(back) == fingerprint(record)


def test_a_stage_is_computed_again_only_for_other_inputs_or_damage(tmp_path):
    stages, calls = StageFolder(tmp_path), []

    def result(inputs):
        return stages.cached("stage", int, inputs, lambda: calls.append(0) or len(calls))

    assert [result("a"), result("a"), result("b")] == [1, 1, 2]
    path = tmp_path / "stage.h5"
    path.write_bytes(path.read_bytes()[:500])
    assert result("b") == 3


def test_a_newer_format_is_refused(tmp_path):
    write_tree(tmp_path / "new.h5", {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(ck.InputError, match="newer calibkit"):
        read_stage(tmp_path / "new.h5", int)


def test_fingerprints_follow_content(tmp_path):
    file = tmp_path / "data"
    file.write_text("1")
    before = fingerprint(file)
    file.write_text("2")
    assert fingerprint(file) != before
    assert fingerprint([1], [2]) != fingerprint([1, 2], [])
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})
