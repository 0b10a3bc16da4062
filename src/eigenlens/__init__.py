"""Principal component analysis that is fast, right by default, and says how far to trust it.

Importing the package loads nothing heavy: each name brings its dependencies at first use.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
