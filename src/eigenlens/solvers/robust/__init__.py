"""Principal component pursuit for corrupted cells, and ROBPCA for outlying rows."""
