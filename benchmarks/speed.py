"""Every command and main function, on a usual input and on ten times as much; and scaling.

    python -m benchmarks.speed [--only TABLE]

It needs no data. "Cold" is the first run after installing, which compiles the kernels.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.drawn import write_set
from benchmarks.timing import command, heading, ms, row, timed
from detens_pgm import Detector, MAPInference, Problem, Table, covering, solve
from detens_pgm.agreement import AgreementDetector
from detens_pgm.batches import run_batch
from detens_pgm.demo import PHOTO
from detens_pgm.ensemble import find_objects
from detens_pgm.evaluation.scenes import make_scene, scene_problem
from detens_pgm.formats.images import Image, read_image, write_image
from detens_pgm.formats.labels import read_labels
from detens_pgm.formats.uai import read_uai, write_uai
from detens_pgm.pgm import factor_graph
from detens_pgm.testing import check_backend


def photo(width: int, height: int) -> Image:
    """Tile the bundled photo, so that faces and clutter both grow with the area."""
    tiles = height // 512 + 1, width // 512 + 1, 1
    return np.tile(read_image(PHOTO), tiles)[:height, :width].copy()


def grid(rows: int, columns: int) -> Problem:
    """Return a frustrated binary grid."""
    rng, cells = np.random.default_rng(0), np.arange(rows * columns).reshape(rows, columns)
    scopes = [*zip(cells[1:].flat, cells[:-1].flat, strict=True)]
    scopes += zip(cells[:, 1:].flat, cells[:, :-1].flat, strict=True)
    return Problem([2] * cells.size, [Table(scope, rng.normal(size=(2, 2))) for scope in scopes])


def folder_of(picture: Path, count: int) -> Path:
    folder = picture.with_name(f"{picture.stem}-{count}")
    folder.mkdir()
    for k in range(count):
        (folder / f"{k}.jpg").hardlink_to(picture)
    return folder


def inputs(folder: Path, times: int) -> dict[str, Path]:
    (folder := folder / f"{times}x").mkdir(exist_ok=True)
    write_image(folder / "photo.jpg", photo(round(640 * times**0.5), round(480 * times**0.5)))
    write_uai(folder / "grid.uai", grid(10 * times, 10))
    labels = write_set(folder, 40 * times)
    return {"photo": folder / "photo.jpg", "uai": folder / "grid.uai", "labels": labels}


def commands(folder: Path) -> None:
    def lines(times: int, photo: Path, uai: Path, labels: Path) -> dict[str, list]:
        return {
            "`--help`": ["--help"],
            "`demo`": ["demo", "--out", folder / "demo.png"],
            "`detect`, 640 x 480": ["detect", photo],
            "`detect --method agreement`": ["detect", photo, "--method", "agreement"],
            "`detect --rotations 12`": ["detect", photo, "--rotations", 12],
            "`evaluate`, 40 images": ["evaluate", labels],
            "`train --effort 0.1`, 40 images": ["train", labels, "--effort", 0.1, "--out", model],
            "`solve`, a 10 x 10 grid": ["solve", uai],
            "`compare`, two back ends": ["compare", uai, "--backends", "exact,max-product"],
            "`cover`, 120 or 1,140 edges": ["cover", *((10, 6) if times == 1 else (20, 12))],
        }

    model = folder / "model.npz"
    usual, large = (lines(times, **inputs(folder, times)) for times in (1, 10))
    heading("Commands, wall seconds", ["Command", "Cold", "Warm", "Ten times", "Peak MB, warm"])
    for k, (name, line) in enumerate(usual.items()):
        run = partial(command, NUMBA_CACHE_DIR=str(folder / f"cache{k}"))
        cold, (warm, peak) = run(*line)[0], min(run(*line), run(*line))
        larger = (
            f"{min(run(*large[name]), run(*large[name]))[0]:.2f}" if large[name] != line else ""
        )
        row(name, f"{cold:.2f}", f"{warm:.2f}", larger, f"{peak:.0f}")


def functions(folder: Path) -> None:
    face, agreement = Detector.load("face"), AgreementDetector.load("face")

    def calls(times: int, photo: Path, uai: Path, labels: Path) -> dict[str, Callable]:
        image, problem = read_image(photo), read_uai(uai)
        found, graph = face.candidates(image), face.factor_graph(image)
        scene, markov = scene_problem(make_scene(0, 30 * times)), factor_graph(problem)
        n, t = (10, 6) if times == 1 else (20, 12)
        costs = {edge: 1 + sum(edge) % 7 for edge in combinations(range(n), 3)}
        cover = covering.find_cover(n, t, costs=costs).hypergraph
        return {
            "`read_image`, 640 x 480": partial(read_image, photo),
            "`Detector.load`": partial(Detector.load, "face"),
            "`Detector.detect`": partial(face.detect, image),
            "`Detector.detect`, 12 rotations": partial(face.detect, image, rotations=12),
            "`find_objects`": partial(find_objects, face.ensemble, found),
            "`Detector.factor_graph`": partial(face.factor_graph, image),
            "`map_query` on that graph": lambda: MAPInference(graph).map_query(),
            "`AgreementDetector.detect`": partial(agreement.detect, image),
            "`read_labels`, 40 images": partial(read_labels, labels),
            "`solve`, 30 candidates a part": partial(solve, scene),
            "`read_uai`, a 10 x 10 grid": partial(read_uai, uai),
            "`write_uai`": partial(write_uai, folder / "out.uai", problem),
            **{
                f"`solve`, {name}": partial(solve, problem, name)
                for name in ("exact", "elimination", "max-product", "mplp")
            },
            "`map_query`": lambda: MAPInference(markov).map_query(),
            "`max_marginals`": lambda: MAPInference(markov).max_marginals(),
            "`m_best(10)`": lambda: MAPInference(markov).m_best(10),
            "`find_cover`, 120 or 1,140 edges": partial(covering.find_cover, n, t, costs=costs),
            "`tolerance`": partial(covering.tolerance, cover),
            "`detection_rate`": partial(covering.detection_rate, cover, 0.8, 0.95),
            "`check_backend`, 20 examples": partial(check_backend, solve, max_examples=20 * times),
        }

    usual, large = (calls(times, **inputs(folder, times)) for times in (1, 10))
    heading("Functions, warm, processor ms", ["Function", "Usual", "Ten times"])
    for name, call in usual.items():
        call()
        row(name, ms(timed(call)[0]), ms(timed(large[name])[0]))


def scaling(folder: Path) -> None:
    face = Detector.load("face")
    columns = ["Image", "Faces found", "ms a megapixel", "Whole command, s", "Peak MB"]
    heading("`detect` against pixels", columns)
    for width, height in (640, 480), (2000, 1500), (4000, 3000), (8000, 6000):
        write_image(folder / "large.jpg", image := photo(width, height))
        seconds, objects = timed(partial(face.detect, image))
        wall, peak = command("detect", folder / "large.jpg")
        rate = ms(seconds / (width * height / 1e6))
        row(f"{width} x {height}", len(objects), rate, f"{wall:.2f}", f"{peak:.0f}")
    heading("`detect` against faces, each on 130 x 150 pixels", ["Faces", "Found", "ms a face"])
    for rows, columns in (1, 1), (2, 5), (5, 10), (10, 20):
        crowd = np.tile(read_image(PHOTO)[40:190, 160:290], (rows, columns, 1))
        seconds, objects = timed(partial(face.detect, crowd))
        row(rows * columns, len(objects), ms(seconds / (rows * columns)))


def batches(folder: Path) -> None:
    write_image(picture := folder / "frame.jpg", photo(640, 480))
    detect, rates = Detector.load("face").detect, {1: 0.0, 2: 0.0}
    for jobs in (1, 2) * 3:
        start = perf_counter()
        assert all(outcome.value for outcome in run_batch(detect, [picture] * 300, jobs=jobs))
        rates[jobs] = max(rates[jobs], 300 / (perf_counter() - start))
    heading("A batch of 640 x 480 files", ["Threads", "Images a second", "Gain"])
    for jobs, rate in rates.items():
        row(jobs, f"{rate:.0f}", f"{rate / rates[1]:.2f}")
    heading("`detens detect --jobs 2 --json`", ["Images", "Seconds", "Peak MB"])
    for count in (1000, 10_000):
        seconds, peak = command("detect", folder_of(picture, count), "--jobs", 2, "--json")
        row(f"{count:,}", f"{seconds:.1f}", f"{peak:.0f}")


def main() -> None:
    tables = {table.__name__: table for table in (commands, functions, scaling, batches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name in [only] if only else tables:
            tables[name](Path(folder))


if __name__ == "__main__":
    main()
