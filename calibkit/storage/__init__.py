"""Files that survive a kill: stage results, the run ledger and checkpoints."""
