"""The declarations, value types and presets of all training options."""
