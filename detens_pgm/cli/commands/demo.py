"""`detens demo`: the bundled model on the bundled photo."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from detens_pgm.cli.options import ForceOption
from detens_pgm.cli.output import JsonOption, print_json, printable


def demo(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The picture to write.")] = Path(
        "detens-demo.png"
    ),
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Find a face in a bundled photo, whole and partly hidden, and write a picture."""
    import numpy as np

    from detens_pgm.cli.detecting import TablePrinter, record
    from detens_pgm.cli.warm_up import compile_detector
    from detens_pgm.demo import PHOTO, scenes
    from detens_pgm.detector import Detector
    from detens_pgm.formats.images import check_image_suffix, write_image
    from detens_pgm.formats.outputs import OutputKind, check_outputs
    from detens_pgm.plotting.detections import draw, is_drawn_on

    check_image_suffix(out)
    images = scenes()
    undrawn = np.hstack(list(images.values()))
    kind = OutputKind("a picture by detens demo", lambda path: is_drawn_on(path, undrawn))
    check_outputs((out, kind), inputs=[PHOTO], force=force)
    compile_detector()
    detector, panels = Detector.load("face"), []
    emit = print_json if json else TablePrinter()
    for name, image in images.items():
        objects = detector.detect(image)
        emit(record(name, image.shape, objects))
        panels.append(draw(image, objects))
    write_image(out, np.hstack(panels))
    legend = "green discs are parts seen, red rings parts inferred, blue lines valid triples"
    print(f"Wrote {printable(out)}: {legend}.", file=sys.stderr)
