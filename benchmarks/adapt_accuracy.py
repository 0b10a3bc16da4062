"""Accuracy on real shifts: the aligners against doing nothing, and against skada's defaults.

python benchmarks/adapt_accuracy.py [held-out|tuning|skewed] [--only NAME ...]

See shifts.py for the data. A peer that fails on a shift is scored there as doing nothing.
"""

import argparse
import time
import warnings

import numpy as np
import shifts
from harness import print_row
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import eigenlens as el

SKADA = "CORAL", "LinearOTMapping", "OTMapping", "EntropicOTMapping", "ClassRegularizerOTMapping"
SKADA += "SubspaceAlignment", "TransferComponentAnalysis"


def ours(aligner, labelled=True):
    def align(source, labels, target):
        aligner.fit(source, labels if labelled else None, target=target)
        return aligner.transform(source), aligner.transform_target(target)

    return align


def skada(name):
    def align(source, labels, target):
        import skada

        domain = np.repeat([1, -2], [len(source), len(target)])
        masked = np.r_[labels, np.full(len(target), -1)]
        adapter = getattr(skada, f"{name}Adapter")()
        try:
            rows = adapter.fit_transform(np.vstack([source, target]), masked, sample_domain=domain)
            tested = adapter.transform(target, sample_domain=domain[len(source) :])
        except ValueError:
            return source, target
        return (rows[: len(source)], tested) if np.isfinite(rows).all() else (source, target)

    return align


METHODS = {
    "nothing": lambda source, _, target: (source, target),
    "Adapted": ours(el.Aligner("discriminant")),
    "Aligner": ours(el.Aligner()),
    "Aligner, no labels": ours(el.Aligner(), labelled=False),
    "mean": ours(el.Aligner("mean")),
    "CORAL": ours(el.CovarianceAligner()),
    "transport": ours(el.CovarianceAligner(method="transport")),
    "subspace": ours(el.SubspaceAligner()),
    **{f"skada {name}": skada(name) for name in SKADA},
}


def measure(align, name):
    """The linear and the neighbour classifier's accuracy in per cent, and the seconds to align."""
    source, labels, target, truth = shifts.shift(name)
    start = time.process_time()
    rows, tested = align(source, labels, target)
    seconds, centre = time.process_time() - start, rows.mean(axis=0)
    rows, tested = np.float32(rows - centre), np.float32(tested - centre)
    classifiers = LogisticRegression(), KNeighborsClassifier()
    return [*(100 * x.fit(rows, labels).score(tested, truth) for x in classifiers), seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", default="held-out", choices=["held-out", "tuning", "skewed"]
    )
    parser.add_argument("--only", nargs="+", default=list(METHODS))
    arguments = parser.parse_args()
    shifted, unshifted = shifts.HELD_OUT, shifts.HELD_OUT_UNSHIFTED
    if arguments.part == "tuning":
        shifted, unshifted = shifts.TUNING, shifts.TUNING_UNSHIFTED
    if arguments.part == "skewed":
        shifted = [f"{name}, skewed" for name in shifted]
    warnings.simplefilter("ignore")
    header = "Method", "Linear", "Neighbours", "Worst change", "Worst, unshifted", "CPU seconds"
    print_row(header)
    print_row(["---"] * len(header))
    results, count = {}, len(shifted)
    for method in dict.fromkeys(["nothing", *arguments.only]):
        found = results[method] = np.array(
            [measure(METHODS[method], x) for x in shifted + unshifted]
        )
        change = (found - results["nothing"])[:, :2]
        means = (f"{x:.1f}%" for x in found[:count, :2].mean(axis=0))
        worst = (f"{x.min():+.1f}" for x in (change[:count], change[count:]))
        print_row([method, *means, *worst, f"{found[:count, 2].mean():.2f}"])
    print()
    for row, name in enumerate(shifted + unshifted):
        print_row([name, *("{:.0f}, {:.0f}".format(*x[row]) for x in results.values())])


if __name__ == "__main__":
    main()
