"""Named columns of JSON Lines, CSV, TSV and Parquet. `blocks` and `delimited` need no PyArrow."""
