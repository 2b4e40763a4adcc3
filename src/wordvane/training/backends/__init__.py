"""The backends that run training on a CPU, a GPU or a cluster. They process only token ids."""
