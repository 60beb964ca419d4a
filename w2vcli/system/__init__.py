"""Process resources: CPUs, memory, threads, signals, temporary files and MPI."""
