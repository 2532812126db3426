"""Optional libraries, imported on first use."""

import logging
from importlib import import_module
from typing import Any, Literal

from calibkit_surrogates.errors import SurrogateError


def import_extra(name: Literal["chaospy", "GPy"]) -> Any:
    # On import, chaospy sends a root logger without handlers to /dev/null and lowers its level.
    root, placeholder = logging.getLogger(), logging.NullHandler()
    root.addHandler(placeholder)
    try:
        return import_module(name)
    except ImportError as error:
        raise SurrogateError(
            f"this needs {name}, which could not be imported ({error}); install it with: "
            f'pip install "calibkit[{name.lower()}]"'
        ) from None
    finally:
        root.removeHandler(placeholder)
