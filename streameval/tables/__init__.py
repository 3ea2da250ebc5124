"""From CSV, TSV, JSON Lines and Parquet files to blocks of typed columns."""
