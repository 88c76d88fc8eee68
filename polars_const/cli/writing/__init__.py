"""Results as a table, CSV, JSON or Parquet; and the charts and summaries that go with them."""
