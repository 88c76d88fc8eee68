"""The public queries on whole tables. Each checks its arguments, and then takes its steps."""
