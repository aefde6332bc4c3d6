"""From tables and moments to Gaussians."""
