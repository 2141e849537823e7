"""From CSV, Parquet and workbooks to arrays."""
