"""Turn the options that `detect` and `evaluate` share into a function from image to objects."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detens_pgm.cli.options import Method

if TYPE_CHECKING:
    from detens_pgm.agreement import AgreementDetector
    from detens_pgm.detector import Detector
    from detens_pgm.ensemble import Detection

_ENSEMBLE_ONLY = ("backend", "rotations", "rule")


def load_model(method: Method, model: str) -> "Detector | AgreementDetector":
    """Open the method's bundled model of that name, or its file."""
    if method is Method.AGREEMENT:
        from detens_pgm.agreement import AgreementDetector

        return AgreementDetector.load(model)
    from detens_pgm.detector import Detector

    return Detector.load(model)


def load_method(method: Method, model: str, **options: Any) -> Callable[..., list["Detection"]]:
    """Return the method with `options` bound. Those that are `None` keep the model's default."""
    from detens_pgm.inference import get_backend

    given = {name: value for name, value in options.items() if value is not None}
    if method is Method.AGREEMENT:
        if given.get("rotations") == 1:  # upright, which is what this method finds
            del given["rotations"]
        if misplaced := [name for name in _ENSEMBLE_ONLY if name in given]:
            raise ValueError(f"--{misplaced[0]} goes with --method ensemble")
    if "backend" in given:
        get_backend(given["backend"])  # a wrong name is one error, not one an image
    detect: Callable[..., list[Any]] = load_model(method, model).detect
    return partial(detect, **given)


def warm_up(method: Method, backend: str | None, scheduler: str | None) -> None:
    """Compile the default detector's kernels, if this machine is about to need them."""
    if method is Method.ENSEMBLE and backend is None and scheduler is None:
        from detens_pgm.cli.warm_up import compile_detector

        compile_detector()


def describe_options(
    method: Method, model: str, candidates: Path | None, **options: Any
) -> dict[str, str]:
    """Return the effective value of each option that affects results; files become digests."""
    from detens_pgm.detector import Detector
    from detens_pgm.ensemble.objects import DEFAULT_BACKEND
    from detens_pgm.formats.provenance import compute_sha256

    stored = load_model(method, model)
    values: dict[str, Any] = {"threshold": stored.threshold, "min_size": stored.min_size}
    if isinstance(stored, Detector):
        values["threshold"] = stored.default_threshold(options.get("rotations"))
        values |= {"backend": DEFAULT_BACKEND, "rule": stored.ensemble.rule}
        values["rotations"] = stored.rotations
    values |= {name: options[name] for name in values if options.get(name) is not None}
    values["min_size"] = float(values["min_size"])
    values["method"] = method.value
    for name, path in {"model": stored.locate(model), "candidates": candidates}.items():
        if path:
            values[name] = f"sha256:{compute_sha256(path)[:16]}"
    return {f"--{name.replace('_', '-')}": str(value) for name, value in values.items()}
