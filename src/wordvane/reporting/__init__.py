"""Output for people: progress bars, summaries and tables of results."""
