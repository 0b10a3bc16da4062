"""Photos and video: reading them, and measuring the objects in them.

Every function takes a folder, a file, a list of files, a video or an ``(n, h, w[, c])`` array.
"""

from eigenlens.image.objects import measure
from eigenlens.image.stack import Images, read

__all__ = ["Images", "measure", "read"]
