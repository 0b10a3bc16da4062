"""Patch features from a pretrained vision transformer."""

import hashlib
import inspect
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, file_errors, require, warn
from eigenlens.core.parameters import check_int
from eigenlens.core.saving import Saveable
from eigenlens.core.threads import parallel
from eigenlens.core.typing import Array
from eigenlens.image.photos import Photo, attempt, with_channels

BACKBONE, RESOLUTION = "facebook/dinov2-small", 336
_LEAST_RESOLUTION, _MOST_RESOLUTION = 32, 1400
# Later layers describe what the object is, and no longer its surface.
_DEPTH_SHARE = 2 / 3
# Weights come only as safetensors, which hold no code.
_CONFIG, _WEIGHTS, _PREPROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


@dataclass(frozen=True)
class FeatureSpec(Saveable):
    """Which features a model was fitted on.

    Attributes
    ----------
    name, revision
        The backbone on the Hugging Face hub and its commit; or a folder, and None.
    digest
        The SHA-256 of its weights.
    layer, resolution
    """

    name: str
    revision: str | None
    digest: str
    layer: int
    resolution: int

    @property
    def title(self) -> str:
        """Its name and version, without a path."""
        name = self.name if self.revision else Path(self.name).name
        return f"{name} ({(self.revision or self.digest)[:8]})"


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network that has been cut off after one layer."""

    spec: FeatureSpec
    network: Any
    mean: Array
    deviation: Array

    def features(self, photo: Photo) -> Array:
        """Shape (rows, columns, width). Each patch has a mean of 0 and a variance of 1.

        The photo keeps its proportions, at the area of a square whose side is the resolution.
        """
        torch, network = require("torch", "vision"), self.network
        side = network.config.patch_size
        count, (height, width) = (self.spec.resolution / side) ** 2, (photo.shape or (1, 1))[:2]
        rows = int(np.clip(round(math.sqrt(count * height / width)), 1, count))
        size = side * rows, side * max(round(count / rows), 1)
        small = np.clip(photo.levels(size), 0, 1)
        batch = torch.from_numpy((with_channels(small, True) - self.mean) / self.deviation)
        stretch = "interpolate_pos_encoding"
        options = (
            {stretch: True} if stretch in inspect.signature(network.forward).parameters else {}
        )
        with torch.inference_mode():
            batch = batch.permute(2, 0, 1)[None].to(network.device, network.dtype)
            tokens = network(batch, **options).last_hidden_state[0, -rows * (size[1] // side) :]
            tokens = torch.nn.functional.layer_norm(tokens.float(), tokens.shape[1:])
            return tokens.numpy(force=True).reshape(rows, size[1] // side, -1)

    def map(
        self, work: Callable[[Photo, Array], Any], photos: Sequence[Photo], description: str
    ) -> Iterator[tuple[Photo, Any]]:
        """Each photo with ``work(photo, features)``, or with an ``InputError`` if it is unreadable.

        Each thread takes a photo from its file to its result, so no core waits for another.
        """
        torch = require("torch", "vision")
        before = torch.get_num_threads()

        def whole(photo: Photo) -> Any:
            torch.set_num_threads(1 if len(photos) > 1 else before)
            return work(photo, self.features(photo))

        try:
            with parallel(partial(attempt, whole), photos, description) as results:
                yield from zip(photos, results, strict=True)
        finally:
            torch.set_num_threads(before)


def open_backbone(
    name: Any,
    layer: int | None,
    resolution: int,
    device: str | None,
    like: FeatureSpec | None = None,
) -> Backbone:
    """The backbone of this name or in this folder; with the very weights of ``like``, if given."""
    name = str(name)
    resolution = check_int("resolution", resolution, _LEAST_RESOLUTION, _MOST_RESOLUTION)
    require("torch", "vision")
    require("transformers", "vision")
    folder, revision = Path(name), None
    if not folder.is_dir():
        folder = _from_hub(name, like.revision if like and like.name == name else None)
        revision = folder.name
    if not ((folder / _CONFIG).is_file() and (folder / _WEIGHTS).is_file()):
        raise InputError(
            f"the backbone {name} lacks {_CONFIG} or {_WEIGHTS}; give a folder that "
            "transformers' save_pretrained wrote"
        )
    stamp = (folder / _WEIGHTS).stat().st_mtime_ns
    network, digest = _network(folder.resolve(), stamp, layer, device)
    if like is not None and digest != like.digest:
        raise InputError(
            f"the monitor was fitted on {like.title}, and {name} has other weights; give that "
            "backbone, or fit again"
        )
    stated = folder / _PREPROCESSOR
    levels = _IMAGENET | (json.loads(stated.read_bytes()) if stated.is_file() else {})
    spec = FeatureSpec(name, revision, digest, network.config.num_hidden_layers, resolution)
    return Backbone(spec, network, *(np.asarray(levels[key], np.float32) for key in _IMAGENET))


def _from_hub(name: str, revision: str | None) -> Path:
    """The folder of its files in the client's cache. A copy that is there needs no network."""
    hub = require("huggingface_hub", "vision")
    files = _CONFIG, _PREPROCESSOR, _WEIGHTS
    try:
        cached = [hub.try_to_load_from_cache(name, file, revision=revision) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(cached[0]).parent
        hub.utils.validate_repo_id(name)
        warn(f"Downloading the backbone {name} from the Hugging Face hub, once. No photo is sent.")
        paths = [hub.hf_hub_download(name, file, revision=revision) for file in files]
    except Warning:
        raise
    except Exception as error:  # The client passes on those of its HTTP library too.
        raise InputError(
            f"the backbone {name} is no folder here, and could not be downloaded "
            f"({str(error).strip().splitlines()[0]}); check the name and the network, or give "
            "--backbone FOLDER"
        ) from error
    return Path(paths[-1]).parent


@lru_cache(maxsize=1)
def _network(folder: Path, _: int, layer: int | None, device: str | None) -> tuple[Any, str]:
    torch, transformers = require("torch", "vision"), require("transformers", "vision")
    with file_errors(f"the backbone {folder.name}"), _quiet(transformers.logging):
        network, loading = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        depth = getattr(network.config, "num_hidden_layers", None)
        lists = [x for x in network.modules() if isinstance(x, torch.nn.ModuleList)]
        blocks = [x for x in lists if len(x) == depth]
        if len(blocks) != 1 or not isinstance(getattr(network.config, "patch_size", None), int):
            raise InputError(f"it is no plain vision transformer; use one such as {BACKBONE}")
        if any("pooler" not in key for key in loading["missing_keys"]):
            raise ValueError("some of its weights are missing")
    assert depth is not None
    kept = round(_DEPTH_SHARE * depth) if layer is None else check_int("layer", layer, 1, depth)
    del blocks[0][kept:]
    network.config.num_hidden_layers, network.layernorm = kept, torch.nn.Identity()
    with (folder / _WEIGHTS).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    found = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        network = network.eval().to(device or found)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'device={device!r} cannot be used ({error}); try "cpu"') from error
    # On a processor that has bfloat16, that is twice as fast.
    half = network.device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return network.to(torch.bfloat16 if half else torch.float32), digest


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Without the bar and the list of unused weights that loading would print."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
