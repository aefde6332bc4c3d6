"""Linear regression: table -> observations -> equations -> a prior's posterior -> line -> model."""
