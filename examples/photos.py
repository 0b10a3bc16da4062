"""Draw photos whose contents are known, into photos/rice and photos/cloth."""

from pathlib import Path

import numpy as np
from PIL import Image

BLUE, RICE = (60, 65, 190), (215, 212, 190)


def grains(shapes, size=(300, 400), ground=BLUE, colour=RICE, shadow=False, seed=0):
    """Ellipses of (x, y, length, width, angle), under light that falls off by a third."""
    y, x = np.indices(size)
    cover = np.zeros(size)
    for left, top, length, width, angle in shapes:
        near = np.s_[
            max(int(top - length), 0) : int(top + length),
            max(int(left - length), 0) : int(left + length),
        ]
        z = (x[near] - left + 1j * (y[near] - top)) * np.exp(-1j * np.radians(angle))
        u, v = 2 * z.real / length, 2 * z.imag / width
        radius = np.hypot(u, v) + 1e-9
        outside = (radius - 1) * radius / (np.hypot(2 * u / length, 2 * v / width) + 1e-12)
        cover[near] = np.maximum(
            cover[near], np.where(radius < 0.5, 1, np.clip(0.5 - outside, 0, 1))
        )
    light = (1 - x / size[1] / 3) * np.where(shadow & (y > 0.55 * size[0]), 0.6, 1)
    pixels = light[..., None] * (ground + cover[..., None] * np.subtract(colour, ground))
    pixels += np.random.default_rng(seed).normal(0, 3, pixels.shape)
    return np.clip(np.rint(pixels), 0, 255).astype(np.uint8).squeeze()


def tray(seed, broken=0, size=(300, 400)):
    """Grains on a loose grid, of which the first few are short."""
    random = np.random.default_rng(seed)
    places = [(x, y) for y in range(35, size[0] - 30, 58) for x in range(35, size[1] - 30, 56)]
    return [
        (
            *(place + random.uniform(-2, 2, 2)),
            random.normal(20 if n < broken else 42, 1.5),
            random.normal(14, 0.6),
            random.uniform(0, 180),
        )
        for n, place in enumerate(places)
    ]


def cloth(count, seed=0, side=84, torn=False):
    """Woven cloth. A tear lies at x = 60, y = 22."""
    random = np.random.default_rng(seed)
    y, x = np.indices((side, side))
    phases = random.uniform(0, 7, (2, count, 1, 1))
    pixels = 130 + 25 * np.sin(x + phases[0]) + 25 * np.sin(y + phases[1])
    pixels += random.normal(0, 5, pixels.shape)
    pixels[:, torn & (np.hypot(x - 60, y - 22) < 9)] = 10
    return pixels.astype(np.uint8)


def save(folder, pictures, suffix="png"):
    """Write them as 1.png, 2.png and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(pictures, 1):
        Image.fromarray(pixels).save(folder / f"{number}.{suffix}")
    return folder


if __name__ == "__main__":
    save(Path("photos/rice/good"), [grains(tray(seed)) for seed in range(5)])
    save(Path("photos/rice/new"), [grains(tray(5, broken=4))])
    save(Path("photos/cloth/good"), cloth(20))
    save(Path("photos/cloth/new"), [*cloth(3, seed=1), *cloth(2, seed=2, torn=True)])
