"""Readers for CSV, JSON, Parquet, workbooks and data frames."""
