"""A whole calibration: the study file, the order of the stages, and the verdict."""

STAGES = ("design", "screen", "surrogate", "sample", "predict", "report")
