"""`python -m calibkit` is the `calibkit` command."""

import sys

from calibkit.cli import main

sys.exit(main())
