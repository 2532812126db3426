import numpy as np
import pandas as pd
import pytest

import calibkit as ck
from tests.workflows.loading import WORKFLOWS, load


def test_the_conversion_gives_the_tables_that_the_study_reads(external_data, tmp_path):
    source = external_data("clm5_ppe_dagon2020")
    for path in source.glob("*.nc"):
        (tmp_path / path.name).symlink_to(path)
    design = pd.read_csv(source / "derived" / "design_train.csv", index_col=0)
    np.save(tmp_path / "lhc_100.npy", design.to_numpy().astype(object))
    load("clm5_ensemble/convert.py").main(tmp_path)
    for name in ("design_train.csv", "lhf_train.csv", "lhf_obs.csv"):
        made, known = (
            pd.read_csv(root / "derived" / name, index_col=0) for root in (tmp_path, source)
        )
        pd.testing.assert_frame_equal(made, known[made.columns], atol=2e-4)


@pytest.mark.slow
def test_correlated_residuals_are_noticed_and_a_spatial_model_absorbs_them(external_data, tmp_path):
    external_data("clm5_ppe_dagon2020")
    independent, spatial = (
        ck.run_study(WORKFLOWS / "clm5_ensemble" / f"{name}.toml", tmp_path / name)
        for name in ("independent", "study")
    )
    assert any("correlated" in reason for reason in independent.reasons)
    assert not any("correlated" in reason for reason in spatial.reasons)
    assert (spatial.n_runs, spatial.predictive["posterior"].n) == (100, 722)
