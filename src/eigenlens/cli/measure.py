"""``eigenlens measure``."""

from pathlib import Path
from typing import Literal

from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.core.errors import InputError


def measure(
    *photos: Path,
    out: Path,
    scale: float = 1.0,
    touching: Literal["split", "none"] = "split",
    white: float | None = None,
    json: JsonFlag = False,
) -> None:
    """Find the objects on a plain background, and write a row of measurements for each.

    Parameters
    ----------
    photos
        A folder, whose subfolders become labels; or photos, or a video.
    out
        The CSV file to write. It can go to analyze and to monitor fit as it is.
    scale
        Pixels per unit of length, such as per millimetre.
    touching
        With split, convex objects that touch are parted or set aside. With none, no two touch, and
        any shape is measured.
    white
        The level of white in photos of more than 8 bits, such as 4095. By default it is guessed.
    """
    from eigenlens.commands.image.measure import write_measurements

    if not photos:
        raise InputError("no photo was given; write: eigenlens measure FOLDER --out FILE.csv")
    if out.suffix.lower() != ".csv" and not out.is_char_device() and not out.is_fifo():
        raise InputError(f"measure writes CSV, and --out is {out}; end the name in .csv")
    protect_inputs([out], *photos)
    show(write_measurements(photos, out, scale=scale, touching=touching, white=white), json, [out])
