"""Every command, when files, disks, pipes and users misbehave: one message, and nothing lost."""

import gzip
import io
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from threadpoolctl import threadpool_info

import eigenlens as el

resource = pytest.importorskip("resource")

# Each command, with {} for the file under test.
TABLE_COMMANDS = [
    "analyze {} --quick --out new/results",
    "analyze good.csv --metadata {} --quick --out new/results",
    "analyze {} --method tensor --out new/results",
    "transform pca.npz {} --out new.csv",
    "monitor fit {} --out new.npz",
    "monitor check monitor.npz {} --out new/results",
    "gap {} good.csv --quick --out new/results",
    "adapt good.csv {} --quick --out new.csv",
]
CLOUD_COMMANDS = [
    "cloud plane {} --out new.ply",
    "cloud box {} --page new.html",
    "cloud normals {} --out new.ply",
    "cloud align good.ply {} --out new.ply",
]
MODEL_COMMANDS = ["transform {} good.csv --out new.csv", "monitor check {} good.csv --out new"]
BOX_PROCESS = [
    *(sys.executable, "-c", "from eigenlens.cli.main import run; raise SystemExit(run())"),
    *("cloud", "box", "good.ply", "--out", "box.xyz"),
]
# Each writing command, and the name that it writes to.
WRITERS = [
    ("analyze good.csv --quick --out {}", "new/results"),
    ("transform pca.npz good.csv --out {}", "new.csv"),
    ("monitor fit good.csv --out {}", "new.npz"),
    ("monitor check monitor.npz good.csv --out {}", "new/results"),
    ("gap good.csv good.csv --quick --out {}", "new/results"),
    ("adapt good.csv good.csv --quick --out {}", "new.csv"),
    ("adapt good.csv good.csv --quick --out {}", "new.npy"),
    ("cloud plane good.ply --page {}", "new.html"),
    *(("cloud plane good.ply --out {}", f"new.{x}") for x in ("ply", "pcd", "laz", "xyz")),
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The bytes of a sound file of each kind."""
    folder, random = tmp_path_factory.mktemp("sound"), np.random.default_rng(0)
    values = random.normal(size=(200, 4)) @ random.normal(size=(4, 4))
    frame = pd.DataFrame(values, columns=list("abcd"))
    frame.to_csv(folder / "good.csv", index=False)
    frame.to_parquet(folder / "good.parquet")
    frame.to_excel(folder / "good.xlsx", index=False)
    (folder / "good.csv.gz").write_bytes(gzip.compress((folder / "good.csv").read_bytes()))
    np.save(folder / "good.npy", values)
    np.savez(folder / "good.npz", values)
    savemat(folder / "good.mat", {"values": values})
    for suffix in ("ply", "pcd", "las", "laz"):
        el.cloud.write(folder / f"good.{suffix}", values[:, :3])
    el.save(el.PCA(2).fit(frame), folder / "pca.npz")
    el.save(el.Monitor().fit(frame), folder / "monitor.npz")
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def refused(cli, originals):
    """Run a command among the sound files. It must fail with one message and change nothing."""
    for name, content in originals.items():
        Path(name).write_bytes(content)

    def run(command, status=2):
        before = _files()
        outcome = cli(*command.split())
        assert (outcome.status, outcome.out) == (status, ""), (command, outcome.err)
        *notes, message = outcome.err.splitlines()
        assert message.startswith("error: " if status == 2 else "interrupted"), outcome.err
        assert not any(note.startswith(("error", "warning")) for note in notes), outcome.err
        assert _files() == before, command
        return message

    return run


def _files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def _spoilt(originals, suffixes, foreign):
    """Write empty, cut, noisy and mislabelled files, and give their names."""
    noise = np.random.default_rng(0).bytes(3000)
    for suffix in suffixes:
        whole = originals[f"good.{suffix}"]
        contents = {"empty": b"", "noise": noise, "foreign": originals[foreign]}
        contents |= {"cut": whole[: len(whole) // 2], "stub": whole[:7]}
        for kind, content in contents.items():
            Path(f"{kind}.{suffix}").write_bytes(content)
            yield f"{kind}.{suffix}"
    Path("folder").mkdir()
    yield from ("folder", "absent.csv")


@contextmanager
def _disk_of(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("command", TABLE_COMMANDS)
def test_a_spoilt_table_is_refused_by_name(refused, originals, command):
    suffixes = ("csv.gz", "parquet", "xlsx", "npy", "npz", "mat")
    names = list(_spoilt(originals, suffixes, "good.laz"))
    assert [x for x in names if x not in refused(command.format(x))] == []


@pytest.mark.parametrize("command", CLOUD_COMMANDS)
def test_a_spoilt_cloud_is_refused_by_name(refused, originals, command):
    names = list(_spoilt(originals, ("ply", "pcd", "las", "laz", "npy"), "good.xlsx"))
    assert [x for x in names if x not in refused(command.format(x))] == []


@pytest.mark.parametrize("command", TABLE_COMMANDS)
@pytest.mark.parametrize("text", ["a,b,c,d\n", "Dear reader,\nthis is a letter.\n", "\n\n"])
def test_text_without_numbers_is_refused_by_name(refused, command, text):
    Path("words.csv").write_text(text)
    assert "words.csv" in refused(command.format("words.csv"))


@pytest.mark.parametrize("command", [x for x in TABLE_COMMANDS if "--metadata" not in x])
def test_a_model_or_a_cloud_is_not_taken_for_a_table(refused, command):
    assert "pca.npz: this is no table but a saved model" in refused(command.format("pca.npz"))
    for name in ("good.ply", "good.pcd", "good.laz"):
        assert "use eigenlens cloud" in refused(command.format(name))


@pytest.mark.parametrize("command", MODEL_COMMANDS)
def test_a_damaged_model_is_refused_by_name(refused, originals, command):
    whole = originals["monitor.npz" if "monitor" in command else "pca.npz"]
    flipped = bytearray(whole)
    flipped[whole.index(b"NUMPY") + 130] ^= 1
    for content in (b"", whole[:-30], flipped, originals["good.npz"], originals["good.csv"]):
        Path("bad.npz").write_bytes(content)
        assert "bad.npz" in refused(command.format("bad.npz"))


def test_a_model_of_the_wrong_kind_points_to_the_right_command(refused):
    assert "monitor fit" in refused("monitor check pca.npz good.csv --out new")
    assert "monitor check" in refused("transform monitor.npz good.csv --out new.csv")
    el.save(el.KernelPCA(2).fit(el.read_table("good.csv").values), "kernel.npz")
    assert "--method pca" in refused("transform kernel.npz good.csv --impute --out new.csv")
    assert "before the table" in refused("transform good.csv pca.npz --out new.csv")
    Path("results").mkdir()
    Path("pca.npz").rename("results/model.npz")
    assert "results/model.npz" in refused("transform results good.csv --out new.csv")


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_a_full_disk_leaves_nothing_new_and_keeps_the_old(cli, refused, command, name):
    for _ in ("absent", "present"):
        with _disk_of(1000):
            message = refused(command.format(name))
        assert message.startswith(f"error: {name}"), message
        assert cli(*command.format(name).split()).status == 0


@pytest.mark.parametrize("suffix", ["laz", "las", "ply", "pcd", "xyz"])
def test_a_disk_that_fills_in_the_middle_of_a_cloud(refused, suffix):
    np.save("large.npy", np.random.default_rng(0).normal(size=(20_000, 3)))
    with _disk_of(30_000):
        assert f"new.{suffix}" in refused(f"cloud plane large.npy --out new.{suffix}")


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_ctrl_c_during_a_write_leaves_nothing(refused, monkeypatch, command, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    refused(command.format(name), status=130)


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_an_output_without_a_place_is_refused(refused, command, name):
    assert "good.npy is a file" in refused(command.format(f"good.npy/{name}"))
    assert "standard output" in refused(command.format("-"))


@pytest.mark.parametrize(
    "command",
    [
        "transform pca.npz good.csv --out good.csv",
        "transform pca.npz good.csv --out pca.npz",
        "transform pca.npz good.csv --out link.csv",
        "transform pca.npz tenx --out tenx/features.tsv",
        "monitor fit good.csv --out good.csv",
        "adapt good.npy good.csv --out good.csv",
        "adapt good.npy good.csv --out new.csv --model good.npy",
        "cloud align good.pcd good.ply --out good.ply",
        "cloud plane good.ply --robust --outliers good.ply",
    ],
)
def test_an_output_never_replaces_an_input(refused, command):
    Path("link.csv").symlink_to("good.csv")
    Path("tenx").mkdir()
    Path("tenx/features.tsv").write_text("gene\n")
    assert "also an input" in refused(command)


def test_an_output_never_replaces_redirected_standard_input(refused):
    saved = os.dup(0)
    with Path("good.csv").open("rb") as file:
        os.dup2(file.fileno(), 0)
        try:
            assert "also an input" in refused("transform pca.npz - --out good.csv")
        finally:
            os.dup2(saved, 0)
            os.close(saved)


@pytest.mark.parametrize("command", TABLE_COMMANDS[3:])
def test_empty_standard_input_is_refused(refused, monkeypatch, command):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO())))
    assert "standard input" in refused(command.format("-"))


def test_the_longest_file_name_can_be_written(cli, refused):
    name = "x" * 251 + ".csv"
    assert cli("transform", "pca.npz", "good.csv", "--out", name).status == 0
    assert len(pd.read_csv(name)) == 200


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_ends_quietly_with_the_files_whole(refused, flags):
    command = [*BOX_PROCESS, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert len(el.cloud.read("box.xyz").points) == 8


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_one_error(refused):
    with Path("/dev/full").open("wb") as full:
        ended = subprocess.run(BOX_PROCESS, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr) == (2, "error: No space left on device\n")


def _fit_everything(seed):
    X = np.random.default_rng(seed).normal(size=(400, 8)) * np.arange(1, 9)
    return np.concatenate(
        [
            el.analyze(X, preprocess="center", n_components=2).variance.to_numpy().ravel(),
            el.Monitor().fit(X).score_samples(X[:5]),
            el.domain_gap(X[:200], X[200:], 2, n_permutations=19).baseline_angles_deg,
        ]
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("workers", ["threads", "forks"])
def test_fits_at_once_agree_with_fits_in_turn(workers):
    expected, limits = [_fit_everything(seed) for seed in range(2)], threadpool_info()
    forks = multiprocessing.get_context("fork")
    with ThreadPoolExecutor(2) if workers == "threads" else ProcessPoolExecutor(2, forks) as pool:
        found = list(pool.map(_fit_everything, range(2), timeout=120))
    assert_allclose(found, expected, rtol=1e-9)
    assert threadpool_info() == limits


def test_a_warning_is_printed_once(cli):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4))).add_prefix("x")
    frame.iloc[3] = np.nan
    frame.assign(kind=["a", "b"] * 20).to_csv("gap.csv")
    assert cli("analyze", "gap.csv").err.count("no value is observed") == 1
