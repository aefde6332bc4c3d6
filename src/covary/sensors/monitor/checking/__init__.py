"""From a `Model` and new rows to scores, events and findings."""
