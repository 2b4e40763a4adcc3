"""The process environment: resource limits, threads, process groups and progress events."""
