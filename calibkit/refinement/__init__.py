"""Refinement: judge a surrogate where the posterior lies, and choose the runs that mend it."""
