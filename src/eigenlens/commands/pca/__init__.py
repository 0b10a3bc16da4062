"""``analyze``: from a table to a fitted model and its report."""

from typing import Literal

#: These run the studies, and take a file that is too large to hold.
PlainMethod = Literal["pca", "probabilistic"]
Method = Literal[
    PlainMethod, "mixed", "kernel", "robust", "resistant", "sparse", "autoencoder", "tensor"
]
