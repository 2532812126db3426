import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_report_s_tables_and_figures_are_made(repository, tmp_path):
    script = repository / "workflows" / "saches_report" / "convergence.py"
    command = [sys.executable, script, "--scale", "0.1", "--repeats", "1", "--out", tmp_path]
    tables = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # The report needs 10 thousand draws of the Gaussian for r = 0.01; so should we, roughly.
    first_row = next(line for line in tables.splitlines() if line.startswith("| 1 |"))
    assert all(5 < float(count) < 25 for count in first_row.split("|")[2].split(","))
    assert len(list(tmp_path.glob("*.png"))) == 3
