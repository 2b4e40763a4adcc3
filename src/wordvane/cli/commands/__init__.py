"""One module for each command, with the functions `add_arguments` and `run_command`.

A command imports the library inside `run_command`, so that `--help` does not load NumPy.
"""
