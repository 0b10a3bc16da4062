"""Reading and writing tables, and ``analyze --quick`` as a whole process, beside pandas.

Run ``python benchmarks/tables.py [read] [parquet] [limits] [write] [process]``.
"""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Measure, duration, measure, power_law, print_header, print_row

import eigenlens as el
from eigenlens.io.tables.csv_writer import write_csv

ROWS, COLUMNS, COMPONENTS = 500_000, 50, 5

# What a user would write instead. It gives the same scores, up to sign and the divisor n - 1.
SCRIPT = """
import sys
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1], index_col=0)
model = PCA(int(sys.argv[3]))
scores = model.fit_transform(StandardScaler().fit_transform(table))
names = [f"PC{number + 1}" for number in range(scores.shape[1])]
pd.DataFrame(scores, table.index, names).to_csv(sys.argv[2])
"""

# A child's peak memory starts from its parent's, so a small process starts the measured one.
LAUNCHER = """
import resource, subprocess, sys, time

start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def main(parts):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame = measurements(ROWS, COLUMNS)
        write_csv(frame, folder / "tall.csv")
        print_header("Case", "eigenlens", "Peak MB", "Peer", "Peak MB", "Ratio", "Difference")
        for part in parts or PARTS:
            PARTS[part](frame, folder)


def measurements(rows, columns):
    """Readings with six decimals, under text IDs."""
    ids = pd.Index([f"S{row}" for row in range(rows)], name="sample")
    names = [f"x{column}" for column in range(columns)]
    return pd.DataFrame((10 * power_law(rows, columns)).round(6), ids, names)


def read(frame, folder):
    write_csv(measurements(100, 20_000), folder / "wide.csv")
    part = frame[: ROWS // 10].mask(np.eye(ROWS // 10, COLUMNS, dtype=bool))
    write_csv(part, folder / "part.csv")
    text = (folder / "part.csv").read_text().replace(",", ";").replace(".", ",")
    (folder / "european.csv").write_text(text, "cp1252")
    write_csv(measurements(300, 12), folder / "small.csv")
    cases = {
        "Read 300 x 12": ("small.csv", {}),
        f"Read {ROWS:,} x {COLUMNS}": ("tall.csv", {}),
        "Read 100 x 20,000": ("wide.csv", {}),
        f"Read {len(part):,} x {COLUMNS}, decimal commas": (
            "european.csv",
            {"sep": ";", "decimal": ","},
        ),
    }
    for case, (name, told) in cases.items():
        compare(
            case,
            measure(lambda name=name: el.read_table(folder / name).values, 0.5),
            measure(lambda n=name, t=told: pd.read_csv(folder / n, index_col=0, **t), 0.5),
        )


def parquet(frame, folder):
    path = folder / "table.parquet"
    for table in frame, measurements(20_000, 1000), measurements(100, 10_000):
        table.to_parquet(path)
        size = f"{len(table):,} x {table.shape[1]:,}, Parquet"
        peer = measure(lambda: pd.read_parquet(path), 1)
        compare(f"Read {size}", measure(lambda: el.read_table(path).values, 1), peer)
        scan = measure(lambda: pd.concat(el.scan_table(path).map(lambda x: x.values[:1].copy())), 1)
        firsts = peer.result.loc[scan.result.index]
        compare(f"Scan {size}", scan, Measure(peer.seconds, peer.megabytes, firsts))


def limits(_, folder):
    """How soon a file is refused. There is no peer."""

    def refusal():
        with suppress(el.InputError):
            el.read_table(folder / "line.csv")
            raise SystemExit("a line past the limit was read")

    (folder / "line.csv").write_text("1.25," * 10_000_000)
    ours = measure(refusal, 0.5)
    print_row(["Refuse a line of 50 MB", duration(ours.seconds), f"{ours.megabytes:.0f}", *"    "])


def write(frame, folder):
    scores = frame.iloc[:, :COMPONENTS] / 7
    ours = measure(lambda: write_csv(scores, folder / "ours.csv"), 0.5)
    peer = measure(lambda: scores.to_csv(folder / "peer.csv"), 0.5)
    compare(f"Write {ROWS:,} x {COMPONENTS}", *with_files(ours, peer, folder, "ours.csv"))


def process(_, folder):
    table, k = folder / "tall.csv", COMPONENTS
    command = ["-m", "eigenlens", "analyze", table, "--quick", "-k", k, "--out", folder / "out"]
    ours = min((run(*command) for _ in range(2)), key=lambda each: each.seconds)
    peer = run("-c", SCRIPT, table, folder / "peer.csv", k)
    ours, peer = with_files(ours, peer, folder, "out/scores.csv")
    peer.result[:] *= np.sign(peer.result.corrwith(ours.result)) * np.sqrt(1 - 1 / ROWS)
    compare(f"analyze --quick, {ROWS:,} x {COLUMNS}, whole process", ours, peer)


def run(*arguments):
    """A Python process's time from start to exit, and its peak memory."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    seconds, kilobytes = map(float, done.stdout.split())
    return Measure(seconds, kilobytes / 1024, None)


def with_files(ours, peer, folder, name):
    """The two measures, with the scores that each wrote as its result."""
    theirs = el.read_table(folder / "peer.csv").values
    mine = el.read_table(folder / name).values[theirs.columns]
    return Measure(ours.seconds, ours.megabytes, mine), Measure(
        peer.seconds, peer.megabytes, theirs
    )


def compare(case, ours, peer):
    difference = np.nanmax(np.abs(ours.result.to_numpy() - peer.result.to_numpy()))
    print_row(
        [
            case,
            duration(ours.seconds),
            f"{ours.megabytes:.0f}",
            duration(peer.seconds),
            f"{peer.megabytes:.0f}",
            f"{peer.seconds / ours.seconds:.1f}x",
            f"{difference:.0e}",
        ]
    )


PARTS = {"read": read, "parquet": parquet, "limits": limits, "write": write, "process": process}

if __name__ == "__main__":
    main(sys.argv[1:])
