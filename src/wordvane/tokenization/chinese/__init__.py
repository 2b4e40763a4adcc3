"""Chinese word segmentation, script conversion, spelling variants and term extraction."""
