"""Readers that group the rows of an event log into ordered sequences."""
