"""Alarms on new rows, at a false-alarm rate that holds."""
