"""Statistics on plain arrays: moments, recipes, spectra, covariance models, limits and tests."""
