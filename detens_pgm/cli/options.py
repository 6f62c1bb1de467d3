"""Options that several commands share. Each command gives its own default."""

import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

BACKEND_HELP = (
    "A back end's name or MODULE:FUNCTION, with any options: 'max-product\\[damping=0.7]'."
)


class Method(StrEnum):
    """How objects are found."""

    ENSEMBLE = "ensemble"
    AGREEMENT = "agreement"


def add_backend_directory(backends: str | None) -> str | None:
    """Let a back end that is given as `module:function` come from the current directory."""
    if backends and ":" in backends:
        sys.path.append(str(Path.cwd()))
    return backends


def _not_nan(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("must be a number")
    return value


JobsOption = Annotated[
    int, typer.Option("--jobs", "-j", min=-1, max=1024, help="Threads to use; 0 for one a core.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Work on the Dask cluster with this scheduler; its workers must see the same files.",
    ),
]
ModelOption = Annotated[
    str, typer.Option("--model", metavar="NAME|FILE", help="A bundled model, or a trained one.")
]
MethodOption = Annotated[
    Method,
    typer.Option("--method", case_sensitive=False, help="An ensemble of parts, or agreeing maps."),
]
BackendOption = Annotated[
    str | None,
    typer.Option("--backend", metavar="NAME", callback=add_backend_directory, help=BACKEND_HELP),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(
        "--threshold",
        callback=_not_nan,
        show_default="the model's own",
        help="The lowest score kept; -inf keeps every hypothesis.",
    ),
]
MinSizeOption = Annotated[
    int | None,
    typer.Option(
        "--min-size",
        min=1,
        show_default="64, or less for a model trained on smaller objects",
        help="The smallest object sought, in pixels.",
    ),
]
RotationsOption = Annotated[
    int | None,
    typer.Option(
        "--rotations",
        min=1,
        max=360,
        show_default="1, or 12 for a model trained on objects at all angles",
        help="Angles to try; 12 finds objects at any.",
    ),
]
ImagesOption = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="The images, if they are not with the labels."),
]
CategoryOption = Annotated[
    str | None,
    typer.Option("--category", metavar="NAME", help="Which, if the labels have several."),
]
ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Replace an existing file even if it is not an earlier output."),
]
