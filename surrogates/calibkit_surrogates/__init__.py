"""Polynomial chaos and Gaussian-process surrogates for simulators with many outputs."""
