import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from calibkit.errors import InputError
from calibkit.simulators.base import RunError
from calibkit.simulators.pickling import dumps, hash_callable
from calibkit.simulators.python import FunctionSimulator
from tests.simulators.models import SPACE, build, values, write

X = np.array([1.0, 2.0])


def test_options_inputs_siblings_and_relative_paths_reach_the_function():
    write("study/forcing.txt", "10")
    write("study/helper.py", "OFFSET = 100")
    write(
        "study/model.py",
        """
        from helper import OFFSET
        def simulate(p, site, forcing):
            relative = open("forcing.txt").read()
            return [p["b"], len(site), float(forcing.read_text()), len(relative), OFFSET]
        """,
    )
    table = {"options": {"site": "abc"}, "inputs": {"forcing": "forcing.txt"}}
    simulator = build(python="model.py:simulate", **table)
    assert values(pickle.loads(dumps(simulator))(X)) == [2, 3, 10, 2, 100]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return np.linalg.inv(np.zeros((2, 2)))", r"LinAlgError: Singular .*model\.py, line 3\)"),
        ("raise SystemExit(1)", r"SystemExit: 1 .*model\.py, line 3"),
        ("return None", "None"),
    ],
)
def test_failures_name_the_users_line(body, reason):
    write("study/model.py", f"import numpy as np\ndef f(p):\n    {body}\n")
    with pytest.raises(RunError, match=reason):
        build(python="model.py:f")(X)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\nimport nowhere", r"No module named 'nowhere' .*model\.py, line 1"),
        ("def f(:", r"SyntaxError.*model\.py, line 1"),
        ("g = 1", "defines no function 'f'"),
    ],
)
def test_a_model_that_cannot_be_imported_is_bad_input(source, words):
    write("study/model.py", source)
    with pytest.raises(InputError, match=words):
        build(python="model.py:f")


def test_a_function_may_change_its_argument():
    def double(x):
        x *= 2
        return x

    x = X.copy()
    assert values(FunctionSimulator(double, SPACE)(x)) == [2, 4]
    assert x.tolist() == [1, 2]


def test_a_functions_hash_follows_its_code_and_data():
    def scaled(factor):
        return lambda x: factor * x

    class Model:
        def __init__(self, factor):
            self.factor = factor

        def run(self, x):
            return self.factor * x

    def variants():
        return [
            *(scaled(np.array([factor])) for factor in (1, 2)),
            *(Model(factor).run for factor in (1, 2)),
            *(partial(np.multiply, factor) for factor in (1, 2)),
            lambda x: np.sin(x),
            lambda x: np.cos(x),
        ]

    hashes = list(map(hash_callable, variants()))
    assert len(set(hashes)) == len(hashes)
    assert hashes == list(map(hash_callable, variants()))


def test_a_functions_hash_is_the_same_in_another_process_and_on_another_line():
    source = """
from calibkit.simulators.pickling import hash_callable
import dataclasses
@dataclasses.dataclass
class Soil:
    depth: float = 1.0
SITES, SOIL = {"a", "b", "c"}, Soil()
def helper(x): return x * SOIL.depth + 1
def model(x): return [helper(x) for site in SITES]
print(hash_callable(model))
"""
    texts = [source, "import os\n" + source, source.replace("+ 1", "+ 2")]
    first, moved, edited = (subprocess.check_output([sys.executable, "-c", t]) for t in texts)
    assert first == moved != edited
