"""The exceptions that callers are expected to handle."""


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits with 2."""


class PausedError(RuntimeError):
    """Work stopped cleanly and resumes when the call is repeated: runs pend, or time is up."""
