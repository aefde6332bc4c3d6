"""Sensor tables: monitoring, and filling gaps."""
