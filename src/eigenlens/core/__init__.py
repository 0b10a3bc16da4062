"""The small numerical types and helpers that every other layer stands on."""
