"""File input and output: streams, decoding, archives, atomic writes and downloads."""
