"""What every other part stands on: errors, messages, threads, jobs and help for compiled kernels."""
