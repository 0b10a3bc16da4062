"""Visual inspection and measured grains, on real photos.

    python benchmarks/images.py tiles DATA/images/magnetic_tile [--tools eigenlens padim ...]
    python benchmarks/images.py cells ELPV_DATA    (the data folder of the elpv-dataset package)
    python benchmarks/images.py parts FOLDER       (with good/, new/good/ and new/bad/)
    python benchmarks/images.py rice DATA/images/rice
    python benchmarks/images.py objects DATA/images/rice

The peers are plain reimplementations of the methods in anomalib, with its default sizes, on the
backbones named below. Each job runs in a process of its own; its time covers decoding, the fit and
the check, but not imports or loading the backbone.
"""

import argparse
import multiprocessing
import re
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import duration, measure, print_header, print_row
from PIL import Image
from sklearn.metrics import roc_auc_score

import eigenlens as el

RATE, BATCH = 0.05, 8
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def batches(files, side):
    import torch

    for start in range(0, len(files), BATCH):
        images = [Image.open(x).convert("RGB") for x in files[start : start + BATCH]]
        pixels = np.float32([x.resize((side, side), Image.Resampling.BILINEAR) for x in images])
        yield torch.from_numpy((pixels / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)


def pretrained(name):
    from transformers import AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return AutoModel.from_pretrained(name).eval()


def resnet_stages():
    """A function from a batch to the first three stages of ResNet-50."""
    network = pretrained("microsoft/resnet-50")

    def stages(batch):
        outputs = [network.embedder(batch)]
        for stage in network.encoder.stages[:3]:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]

    return stages


def joined(maps):
    import torch

    size = maps[0].shape[2:]
    return torch.cat([torch.nn.functional.interpolate(x, size) for x in maps], 1).flatten(2).mT


def anomaly_dino():
    """Damm and others, 2025: the cosine distance to the nearest of all good patches."""
    import torch

    network = pretrained("facebook/dinov2-small")

    def features(files):
        for batch in batches(files, 252):
            yield from torch.nn.functional.normalize(network(batch).last_hidden_state[:, 1:], dim=2)

    def job(good, new):
        bank = torch.cat(list(features(good)))
        distances = (1 - (x @ bank.T).amax(1) for x in features(new))
        return [float(x.topk(len(x) // 100).values.mean()) for x in distances], bank.nbytes

    return job


def patchcore():
    """Roth and others, 2022. The coreset is 1%; anomalib's 10% takes ten times as long."""
    import torch

    stages = resnet_stages()

    def features(files):
        for batch in batches(files, 256):
            yield from joined(
                [torch.nn.functional.avg_pool2d(x, 3, 1, 1) for x in stages(batch)[1:]]
            )

    def job(good, new):
        patches = torch.cat(list(features(good)))
        sketch = patches @ torch.randn(patches.shape[1], 128)
        squares, least, chosen = sketch.square().sum(1), torch.full([len(sketch)], np.inf), [0]
        while len(chosen) < len(patches) // 100:
            last = chosen[-1]
            least = torch.minimum(least, squares + squares[last] - 2 * (sketch @ sketch[last]))
            chosen.append(int(least.argmax()))
        bank = patches[chosen]
        return [float(torch.cdist(x, bank).amin(1).max()) for x in features(new)], bank.nbytes

    return job


def padim():
    """Defard and others, 2021: a Gaussian of 100 random channels at each place."""
    import torch

    stages = resnet_stages()
    channels = torch.randperm(256 + 512 + 1024)[:100].sort().values
    picks = [
        channels[(channels >= a) & (channels < b)] - a
        for a, b in [(0, 256), (256, 768), (768, 1792)]
    ]

    def features(files):
        for batch in batches(files, 256):
            yield joined([x[:, pick] for x, pick in zip(stages(batch), picks, strict=True)])

    def job(good, new):
        patches = torch.cat(list(features(good))).transpose(0, 1)
        mean = patches.mean(1, keepdim=True)
        covariance = (patches - mean).mT @ (patches - mean) / (len(good) - 1)
        precision, scores = torch.linalg.inv(covariance + 0.01 * torch.eye(100)), []
        for batch in features(new):
            centred = batch.transpose(0, 1) - mean
            scores += ((centred @ precision) * centred).sum(2).amax(0).tolist()
        return scores, precision.nbytes + mean.nbytes

    return job


def eigenlens():
    from eigenlens.image.backbone import BACKBONE, RESOLUTION, open_backbone

    open_backbone(BACKBONE, None, RESOLUTION, None)
    monitor, save = el.ImageMonitor(RATE), el.save  # Each name is imported at its first use.

    def job(good, new):
        monitor.fit(good)
        with tempfile.TemporaryDirectory() as folder:
            save(monitor, file := Path(folder, "model.npz"))
            return -monitor.decision_function(new), file.stat().st_size

    return job


TOOLS = {x.__name__: x for x in (eigenlens, anomaly_dino, patchcore, padim)}


def run(tool, good, new):
    import torch

    torch.manual_seed(0)
    job = TOOLS[tool]()
    with torch.inference_mode():
        start = time.perf_counter()
        scores, size = job(good, new)
    seconds = time.perf_counter() - start
    return np.array(scores), size, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def compare(good, new, defective, subsets, tools):
    """``subsets`` names some of the new photos."""
    print(f"{len(good)} good photos; {len(new)} new, of which {defective.sum()} defective")
    for tool in tools:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            scores, size, seconds, peak = pool.submit(run, tool, good, new).result()
        print(f"{tool}: {seconds:.1f} s, peak {peak / 1e3:.0f} MB, model {size / 1e6:.1f} MB")
        for name, part in {"all": np.ones(len(new), bool), **subsets}.items():
            line = (
                f"  {name} ({part.sum()}): AUROC {roc_auc_score(defective[part], scores[part]):.3f}"
            )
            if tool == "eigenlens":
                false, found = (np.mean(scores[part & x] > 0) for x in (~defective, defective))
                line += f"; at {RATE:.0%}, {false:.1%} false alarms and {found:.1%} found"
            print(line, flush=True)


def tiles(folder, arguments):
    good = sorted(folder.glob("train/good/*.jpg"))[:: arguments.step]
    new = sorted(folder.glob("test/*/*.jpg"))[:: arguments.step]
    # The layer and the mixture were chosen on the photos in the even blocks of 5,000 numbers.
    unseen = np.array([int(re.search(r"num_(\d+)", x.name)[1]) // 5000 % 2 == 1 for x in new])
    defective = np.array([x.parent.name != "good" for x in new])
    compare(good, new, defective, {"odd blocks": unseen}, arguments.tools)


def cells(folder, arguments):
    """Random monocrystalline solar cells that are rated surely good or surely defective."""
    labels = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["file", "rating", "kind"])
    mono = labels[labels["kind"] == "mono"].sample(frac=1, random_state=0)
    good, bad = ([folder / x for x in mono["file"][mono["rating"] == y]] for y in (0, 1))
    compare(good[:100], good[100:160] + bad[:60], np.arange(120) >= 60, {}, arguments.tools)


def parts(folder, arguments):
    good, new = (sorted(folder.glob(x)) for x in ("good/*", "new/*/*"))
    compare(good, new, np.array([x.parent.name != "good" for x in new]), {}, arguments.tools)


def plain_watershed(file):
    """The recipe of scikit-image's gallery, with its scale set by hand for this rice."""
    from scipy import ndimage
    from skimage import feature, filters, segmentation
    from skimage.measure import regionprops_table

    pixels = np.asarray(Image.open(file))
    mask = pixels[..., 0] > filters.threshold_otsu(pixels[..., 0])
    depth, markers = ndimage.distance_transform_edt(mask), np.zeros(mask.shape, int)
    peaks = feature.peak_local_max(depth, min_distance=10, threshold_abs=3)
    markers[tuple(peaks.T)] = np.arange(len(peaks)) + 1
    wanted = "axis_major_length", "axis_minor_length", "area", "intensity_mean"
    found = regionprops_table(segmentation.watershed(-depth, markers, mask=mask), pixels, wanted)
    return found["axis_major_length"] / np.maximum(found["axis_minor_length"], 1)


def objects(folder, _):
    """Of whole grains that lie apart, 4% have an aspect under 1.9. More than that are miscut."""
    tools = {
        "eigenlens": lambda files: el.image.measure(files).values["aspect"],
        "scikit-image": lambda files: np.concatenate([plain_watershed(x) for x in files]),
    }
    whole = sorted(folder.glob("whole/*"))
    print_header("Photos", "Tool", "Time", "Peak memory", "Rows", "Aspect under 1.9")
    for files in (whole[:1], whole):
        for name, tool in tools.items():
            run = measure(partial(tool, files))
            found = len(run.result), f"{np.mean(run.result < 1.9):.1%}"
            print_row([len(files), name, duration(run.seconds), f"{run.megabytes:.0f} MB", *found])


def rice(folder, _):
    """Each photo of whole grains is held out in turn, under the defaults of ``monitor fit``."""
    from eigenlens.commands.image.measure import plan_monitor

    table = el.image.measure(folder)
    photos, whole = table.labels["photo"], table.labels["label"] == "whole"
    rates = {}
    for photo in photos[whole].unique():
        good, groups, sides = plan_monitor(table.with_rows(whole & (photos != photo)), None, None)
        monitor = el.Monitor(RATE, sides=sides)
        monitor.fit(good.values, groups=good.labels[groups])
        alarms = pd.Series(monitor.predict(table.values[monitor.features_]) < 0, photos.index)
        by_photo = alarms.groupby(photos).mean()
        rates[photo] = {"grains": (photos == photo).sum(), "alarms": by_photo[photo]}
        rates[photo] |= by_photo.filter(like="broken").to_dict()
    print((frame := pd.DataFrame(rates).T).round(3).to_string())
    print(pd.DataFrame(table.values.attrs["counts"]).sum(axis=1).to_string())
    print(f"Whole grains that alarm: {np.average(frame['alarms'], weights=frame['grains']):.1%}")
    print(frame.filter(like="broken").mean().round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["tiles", "cells", "parts", "rice", "objects"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--step", type=int, default=1, help="use every so many tiles")
    given = parser.parse_args()
    warnings.simplefilter("ignore", el.UnsupportedRateWarning)
    globals()[given.case](given.folder, given)
