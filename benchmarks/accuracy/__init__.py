"""Accuracy on public sensor data, beside the peers."""
