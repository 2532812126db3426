"""The exception that callers are expected to handle."""


class SurrogateError(ValueError):
    """Bad input. The message names the cause and the remedy."""
