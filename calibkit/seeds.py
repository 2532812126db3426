"""One seed, many independent random streams."""

import secrets
import zlib

import numpy as np

from calibkit.errors import InputError


def resolve_seed(seed: int | None) -> int:
    """The seed itself, or a fresh one that can be recorded."""
    if seed is None:
        return secrets.randbits(31)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more; got {seed!r}")
    return int(seed)


def stream(seed: int, *keys: int | str) -> np.random.Generator:
    """A generator that depends on the seed and keys alone, not on what was drawn before."""
    numbers = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=numbers))


def child_seed(seed: int, *keys: int | str) -> int:
    """A seed for a step that takes one of its own."""
    return int(stream(seed, *keys).integers(2**31))
