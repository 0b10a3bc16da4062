"""Tests between scores and metadata, and among metadata."""
