"""Plotly figures of models and studies."""
