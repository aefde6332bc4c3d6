"""Covariance structures, one file each. They know positions, never names."""
