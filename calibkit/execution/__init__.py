"""Running simulators and likelihoods: here, on local processes, over MPI or through Slurm."""
