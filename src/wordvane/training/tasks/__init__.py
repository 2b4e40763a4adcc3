"""Training tasks. A task defines the examples, the parameter layout and the default options."""
