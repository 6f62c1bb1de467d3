"""Find the images of a YOLO data set, and pair each with its label file."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from detens_pgm.formats.files import FileError, read_text
from detens_pgm.formats.images import SUFFIXES, image_files
from detens_pgm.formats.labels.splits import filter_by_split, parse_split, select_split
from detens_pgm.formats.path_index import list_unicode_forms

Pair = tuple[Path, Path]  # an image and its label file, which need not exist


def list_directory_pairs(directory: Path, images: Path | None, split: str) -> list[Pair]:
    """Pair the images of `split` if `directory` has splits, and otherwise all of its images."""
    list_files = {
        file.stem: file
        for file in sorted(directory.glob("*.txt"))
        if parse_split(file.stem) and _is_image_list(file)
    }
    if not list_files:
        return _pair_directory(directory, images, split)
    selected = [list_files[name] for name in select_split(list_files, split)]
    return [pair for file in selected for pair in _pair_list_file(file, [directory], images)]


def list_entry_pairs(entry: str, roots: Sequence[Path], images: Path | None) -> list[Pair]:
    """Pair the images of a YAML entry: a directory or a list file below one of `roots`."""
    name = entry.replace("\\", "/")
    # Roboflow writes "../train/images" for a directory beside the YAML file.
    for path in (root / each for each in (name, name.removeprefix("../")) for root in roots):
        if path.is_file():
            return _pair_list_file(path, roots, images)
        if swap_directory(path, "images", "labels").exists():
            return _pair_directory(path, images)
    raise ValueError(f"the images {entry} are missing from {roots[-1]}")


def swap_directory(directory: Path, old: str, new: str) -> Path:
    """Replace the last component named `old` with `new`, if the result exists."""
    parts = directory.parts
    if old not in parts:
        return directory
    index = len(parts) - 1 - parts[::-1].index(old)
    swapped = Path(*parts[:index], new, *parts[index + 1 :])
    return swapped if swapped.is_dir() else directory


def _pair_directory(directory: Path, images: Path | None, split: str | None = None) -> list[Pair]:
    default_root = swap_directory(directory, "labels", "images")
    if images and (default_root / "images").is_dir():
        default_root /= "images"
    root = images or default_root
    names = [file.relative_to(root) for file in image_files([root])]
    names = filter_by_split(names, split) if split else names
    pairs = [(root / name, _get_label_file(default_root / name)) for name in names]
    paired = {label_file for _, label_file in pairs}
    label_directories = {label_file.parent for label_file in paired}
    for each in label_directories or {swap_directory(default_root, "images", "labels")}:
        for file in sorted(set(each.glob("[!.]*.txt")) - paired):
            if read_text(file).lstrip()[:1].isdigit():  # Not classes.txt, nor a README.
                raise FileError(f"{file}: its image is missing from {root}")
    return pairs


def _pair_list_file(path: Path, roots: Sequence[Path], images: Path | None) -> list[Pair]:
    pairs = []
    originals: dict[Path, Path] = {}
    for line in filter(None, map(str.strip, read_text(path).replace("\\", "/").split("\n"))):
        file = _resolve_listed_image(line, [path.parent, *roots])
        image = _find_moved_image(file, images) if images else file
        if (first := originals.setdefault(image, file)) != file:
            raise FileError(f"{path}: {first} and {file} both lead to {image}")
        pairs.append((image, _get_label_file(file)))
    return pairs


def _resolve_listed_image(line: str, roots: Sequence[Path]) -> Path:
    """Return the first reading of `line` at which the image or its label file exists."""
    # CVAT prefixes "data/" to paths that are relative to the archive's root.
    names = [Path(line), Path(line.removeprefix("data/"))]
    if (written := PureWindowsPath(line)).anchor:  # An absolute path may be from another machine.
        names += [Path(*written.parts[start:]) for start in range(1, len(written.parts))]
    forms = [form for name in names for form in list_unicode_forms(str(name))]
    files = [root / form for form in forms for root in roots]
    return next((f for f in files if f.is_file() or _get_label_file(f).is_file()), files[0])


def _find_moved_image(file: Path, images: Path) -> Path:
    """Return the longest suffix of `file` that exists below `images`."""
    moved = (images.joinpath(*file.parts[start:]) for start in range(1, len(file.parts)))
    return next(filter(Path.is_file, moved), images / file.name)


def _get_label_file(image: Path) -> Path:
    beside = image.with_suffix(".txt")
    if beside.is_file():
        return beside
    return swap_directory(image.parent, "images", "labels") / beside.name


def _is_image_list(path: Path) -> bool:
    """Distinguish `test.txt` as a list of images from the label file of `test.jpg`."""
    first_line = read_text(path).strip().partition("\n")[0].strip()
    return Path(first_line).suffix.lower() in SUFFIXES
