"""dlib's XML, as imglab writes it: images hold boxes, and boxes hold named parts."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from detens_pgm.formats.labels.booleans import parse_boolean
from detens_pgm.formats.labels.drafts import (
    VISIBLE,
    Draft,
    DraftImage,
    DraftObject,
    Point,
    choose_category,
    within,
)

_NOT_PRESENT = 0x7FFFFFFF  # dlib's OBJECT_PART_NOT_PRESENT


def read_dlib(path: Path, category: str | None) -> Draft:
    """Read a file. Every box counts, unless `category` picks those with one `<label>`."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"not XML ({error})") from None
    if root.find("images") is None:
        raise ValueError("not dlib XML, which has <dataset><images>")
    label = None
    if category is not None:
        labels = dict(enumerate(dict.fromkeys(map(_label, root.iter("box")))))
        label = labels[choose_category(labels, (), category)]
    images = []
    for number, element in enumerate(root.iterfind("images/image"), 1):
        with within(record := f"image {number}"):
            images.append(_image(element, record, label))
    return Draft(images, [path.parent])


def _image(element: ElementTree.Element, record: str, label: str | None) -> DraftImage:
    image = DraftImage(_attribute(element, "file"), record, ignores_exif=True)
    image.size = int(element.get("width", 0)), int(element.get("height", 0))
    for box in element.iterfind("box"):
        if label not in (None, _label(box)):
            continue
        sides = [float(_attribute(box, key)) for key in ("left", "top", "width", "height")]
        if parse_boolean(box.get("ignore"), "ignore"):
            image.ignore.append(sides)
        else:
            image.objects.append(DraftObject(sides, _parts(box)))
    return image


def _parts(box: ElementTree.Element) -> dict[str, Point]:
    points: dict[str, Point] = {}
    for part in box.iterfind("part"):
        name = _attribute(part, "name")
        name = str(int(name)) if name.isdecimal() else name  # "07" is padded to sort as text.
        if name in points:
            raise ValueError(f"a box has two parts named {name!r}")
        x, y = float(_attribute(part, "x")), float(_attribute(part, "y"))
        points[name] = x, y, VISIBLE * (x != _NOT_PRESENT)
    return points


def _label(box: ElementTree.Element) -> str:
    return _decode_text(box.findtext("label", ""))


def _attribute(element: ElementTree.Element, key: str) -> str:
    if key not in element.attrib:
        raise ValueError(f"a <{element.tag}> has no {key!r}")
    return _decode_text(element.attrib[key])


def _decode_text(text: str) -> str:
    """Undo dlib's declaration of ISO-8859-1 for names whose UTF-8 bytes it writes unchanged."""
    with suppress(UnicodeError):
        text = text.encode("iso-8859-1").decode()
    return text.strip()
