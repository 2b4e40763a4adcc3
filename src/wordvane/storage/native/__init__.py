"""wordvane's own file format, and its migrations."""
