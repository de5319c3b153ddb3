"""What every other part stands on: errors, threads, jobs, the stage cache and help for compiled kernels."""
