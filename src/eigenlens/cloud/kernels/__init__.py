"""The compiled neighbour search. Importing any module here loads Numba."""
