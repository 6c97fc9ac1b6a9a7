"""Labels to and from CVAT, as its format "COCO 1.0": annotations/instances_SUBSET.json and images/SUBSET/ in a zip."""

import io
import json
import re
import shutil
import unicodedata
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryFile
from typing import Annotated, Any

import numpy as np
from PIL import ImageOps
from pydantic import BaseModel, Field, ValidationError

from deltarig.core import limits
from deltarig.core.drafts import whole_file
from deltarig.core.errors import InputError
from deltarig.offline.labels import store
from deltarig.offline.labels.folder import APPLE_DOUBLE, IMPORTED, SUFFIXES, UNKNOWN, LabelledFrame, labelled
from deltarig.offline.labels.history import History, Step
from deltarig.offline.labels.layers import Edit, FrameLayers, encode_layer
from deltarig.offline.labels.shapes import mask_of_polygon, mask_of_runs, runs_of
from deltarig.perception.sidewalk_classes import CLASSES

MOST_BYTES = 200_000_000
MOST_SIDE_PX = 8192
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
SAME_PICTURE_LEVELS = 4  # the mean difference that compressing it again may make


class Runs(BaseModel):
    size: tuple[int, int]
    counts: list[int] | str


class Annotation(BaseModel):
    id: int = 0
    image_id: int
    category_id: int
    segmentation: Runs | list[list[Annotated[float, Field(gt=-1e6, lt=1e6)]]] | None = None


class CocoImage(BaseModel):
    id: int
    file_name: str
    width: int = Field(gt=0, le=MOST_SIDE_PX)
    height: int = Field(gt=0, le=MOST_SIDE_PX)


class Category(BaseModel):
    id: int
    name: str


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[Annotation]
    categories: list[Category]


def export_coco(folder: Path, target: Path) -> int:
    """Write a folder's labels as a zip, with one mask for each class of a frame. Returns the number of frames."""
    frames = [frame for sensor in SUFFIXES for frame in labelled(folder, sensor) if store.image_file(frame).exists()]
    if not frames:
        raise InputError(f"{folder}: it has no labels yet")
    if target.exists():
        raise InputError(f"{target}: it exists, and may hold work from CVAT; choose another name")
    images: list[dict[str, Any]] = []
    ids = count(1)
    target.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(target) as draft, zipfile.ZipFile(draft, "w") as archive, TemporaryFile(dir=draft.parent) as spool:
        for number, frame in enumerate(frames, 1):
            name = f"{frame.sensor}/{store.image_file(frame).name}"
            layers = store.load(frame)
            assert layers
            archive.writestr(f"images/default/{name}", store.image_file(frame).read_bytes())
            images.append({"id": number, "file_name": name, "height": layers.shape[0], "width": layers.shape[1]})
            store.remember_export(frame, layers.classes())
            for each in _annotations(layers.classes()):
                if spool.tell():
                    spool.write(b", ")
                spool.write(json.dumps({"id": next(ids), "image_id": number, **each}).encode())
        # CVAT takes category 0 to mean none.
        categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(CLASSES, 1)]
        coco = {"licenses": [], "info": {}, "categories": categories, "images": images, "annotations": []}
        archive.compression = zipfile.ZIP_DEFLATED
        with archive.open("annotations/instances_default.json", "w") as listing:
            listing.write(json.dumps(coco).removesuffix("]}").encode())  # the masks are too many to hold
            spool.seek(0)
            shutil.copyfileobj(spool, listing)
            listing.write(b"]}")
    return len(frames)


def _annotations(classes: np.ndarray) -> Iterator[dict[str, Any]]:
    for label in np.unique(classes[classes != UNKNOWN]).tolist():
        mask = classes == label
        rows, columns = np.nonzero(mask)
        box = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
        runs = {"counts": runs_of(mask), "size": mask.shape}
        yield {
            "category_id": label + 1,
            "segmentation": runs,
            "area": len(rows),
            "bbox": [*map(int, box)],
            "iscrowd": 1,
        }


def import_coco(source: Path, folder: Path) -> Counter[str]:
    """Add what was drawn in CVAT, as edits that the page can undo. All is checked before anything is written."""
    changes: dict[LabelledFrame, tuple[FrameLayers, str | None]] = {}
    seen = set()
    counts = Counter(changed=0, unchanged=0, without_shapes=0, boxes_left_out=0)
    exports = store.exports(folder)
    with _opened(source) as (files, read):
        listings = {listing: _parsed(read(listing), f"{source}") for listing in _listings(source, files)}
        choices = (_frames_for(photo, listing, folder) for listing, coco in listings.items() for photo in coco.images)
        claims = Counter(_claim(frame) for frames in choices for frame in frames)
        for listing, coco in listings.items():
            for photo, classes, boxes in _drawn_images(coco, f"{source}"):
                counts["boxes_left_out"] += boxes
                if classes is None:
                    counts["without_shapes"] += 1
                    continue
                picture_file = _picture_file_of(photo, listing, files)
                try:
                    picture = _rgb(read(picture_file)) if picture_file else None
                    frame = _chosen(_frames_for(photo, listing, folder), claims, picture)
                    if frame in seen:
                        raise InputError("the same picture is listed twice")
                    seen.add(frame)
                    _check_picture(frame, classes.shape, picture)
                except InputError as error:
                    raise InputError(f"{source}: {photo.file_name}: {error}") from error
                layers = store.load(frame) or FrameLayers(shape=classes.shape)
                # Only what was drawn since it left: the rest may be a model's guess, or outdated by now.
                earlier = (np.asarray(limits.open_picture(path)) for path in exports[frame])
                drawn = min((classes != known for known in (layers.classes(), *earlier)), key=np.sum)
                if not drawn.any():
                    counts["unchanged"] += 1
                    continue
                layers.edits.append(Edit(layer=encode_layer(classes, drawn), source=IMPORTED))
                changes[frame] = layers, picture_file
        with ExitStack() as stack:
            steps = {"": Step(folder, "")}  # a photo from no ride is in no page, so it has no history
            for frame, (layers, picture_file) in changes.items():
                ride = str(layers.about.get("ride", ""))
                if ride not in steps:
                    steps[ride] = stack.enter_context(History(folder, ride).step("the import from CVAT"))
                if picture_file and not frame.data_file.exists():
                    frame.write_data(_rgb(read(picture_file)))
                steps[ride].save_edits(frame, layers)
    counts["changed"] = len(changes)
    return counts


@contextmanager
def _opened(source: Path) -> Iterator[tuple[set[str], Callable[[str], bytes]]]:
    """Give the names of the files in a zip, in its unpacked folder, or of a lone file; and a way to read one."""

    def allowed(file: Any, name: str, size: int) -> Any:
        if size > MOST_BYTES:
            raise InputError(f"{source}: {name} is over {MOST_BYTES // 10**6} MB")
        return file

    if source.suffix.lower() != ".zip" and not zipfile.is_zipfile(source):
        root, paths = (source, source.rglob("*")) if source.is_dir() else (source.parent, [source])
        found = {_composed(path.relative_to(root).as_posix()): path for path in paths}
        yield set(found), lambda name: allowed(found[name], name, found[name].stat().st_size).read_bytes()
        return
    try:
        with zipfile.ZipFile(source) as archive:
            members = {_member_name(member): member for member in archive.infolist()}
            yield set(members), lambda name: archive.read(allowed(members[name], name, members[name].file_size))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{source}: not a whole, open zip file: {error}") from error


def _composed(name: str) -> str:
    """Spell a name in one way: macOS writes a letter and its accent apart."""
    return unicodedata.normalize("NFC", name)


def _member_name(member: zipfile.ZipInfo) -> str:
    """Read the name of a file in a zip. macOS writes UTF-8 and does not say so."""
    with suppress(UnicodeError):
        return _composed(member.filename.encode("cp437").decode())
    return _composed(member.filename)


def _listings(source: Path, files: set[str]) -> list[str]:
    found = sorted(
        name for name in files if name == _composed(source.name) or PurePosixPath(name).match("instances*.json")
    )
    if not found:
        raise InputError(f"{source}: it has no annotations/instances_*.json; export from CVAT as COCO 1.0")
    return found


def _parsed(text: bytes, where: str) -> Coco:
    try:
        return Coco.model_validate(json.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}: not COCO: {'.'.join(map(str, first['loc'][:3]))}: {first['msg']}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not JSON: {error}") from error


def _drawn_images(coco: Coco, where: str) -> Iterator[tuple[CocoImage, np.ndarray | None, int]]:
    """Yield each image of a listing, its classes if it has any shape, and how many of its annotations have none."""
    names = {each.id: each.name for each in coco.categories}
    by_image = defaultdict(list)
    for annotation in coco.annotations:
        by_image[annotation.image_id].append(annotation)
    ids = {photo.id for photo in coco.images}
    if len(ids) < len(coco.images) or len(names) < len(coco.categories) or not by_image.keys() <= ids:
        raise InputError(f"{where}: two images or categories share an id, or an annotation is of an unlisted image")
    for photo in coco.images:
        shape = photo.height, photo.width
        shapes = []
        for each in filter(lambda each: each.segmentation, by_image[photo.id]):
            try:
                mask = _mask(each, shape)
                shapes.append((mask.sum(), _class_of(names.get(each.category_id)), np.packbits(mask)))
            except InputError as error:
                raise InputError(f"{where}: {photo.file_name}: annotation {each.id}: {error}") from error
        classes = np.full(shape, UNKNOWN, np.uint8)
        # COCO does not keep CVAT's order of layers. A small thing nearly always stands before a large one.
        for _, label, bits in sorted(shapes, key=lambda each: (-each[0], each[1])):
            classes[np.unpackbits(bits, count=classes.size).view(bool).reshape(shape)] = label
        yield photo, classes if shapes else None, len(by_image[photo.id]) - len(shapes)


def _mask(annotation: Annotation, shape: tuple[int, int]) -> np.ndarray:
    if not isinstance(annotation.segmentation, Runs):
        return np.any([mask_of_polygon(corners, shape) for corners in annotation.segmentation or []], axis=0)
    if annotation.segmentation.size != shape:
        raise InputError(f"its mask has the size {annotation.segmentation.size}, and its image {shape}")
    return mask_of_runs(annotation.segmentation.counts, shape)


def _class_of(name: str | None) -> int:
    if name is None:
        raise InputError("its category is not listed")
    for label, known in enumerate(CLASSES):
        if re.sub(r"[\W_]", "", name).casefold() == re.sub(r"[\W_]", "", known).casefold():
            return label
    raise InputError(f"{name!r} is no class; rename it to one of {', '.join(CLASSES)}")


def _subset(listing: str) -> str:
    return PurePosixPath(listing).stem.removeprefix("instances_")


def _frames_for(photo: CocoImage, listing: str, folder: Path) -> list[LabelledFrame]:
    """List the frames that an image may be: by its own name, with its subset and folders, and with its suffix too."""
    path = PureWindowsPath(_composed(photo.file_name))  # which takes either slash
    if not path.stem or path.stem.startswith(APPLE_DOUBLE) or CONTROL_CHARACTER.search(photo.file_name):
        raise InputError(f"{photo.file_name!r} is no name for an image")
    scan = LabelledFrame(folder, "lidar", path.stem)
    if path.parent.name == "lidar" or (path.parent.name != "camera" and scan.data_file.exists()):
        return [scan]
    place = "-".join([_subset(listing), *path.parent.relative_to(path.anchor).parts, path.stem])
    return [LabelledFrame(folder, "camera", name) for name in (path.stem, place, f"{place}-{path.suffix[1:]}")]


def _claim(frame: LabelledFrame) -> tuple[str, str]:
    """Name a frame as a disk that ignores case does."""
    return frame.sensor, frame.name.casefold()


def _chosen(frames: list[LabelledFrame], claims: Counter[tuple[str, str]], picture: np.ndarray | None) -> LabelledFrame:
    """Choose the frame that an earlier import made of this picture, or else the first that no other image claims."""
    for frame in reversed(frames):
        ours = store.image_file(frame)
        if not ours.exists():
            continue
        if claims[_claim(frame)] == 1 or (picture is not None and _same_picture(picture, _rgb(ours.read_bytes()))):
            return frame
    return next((frame for frame in frames if claims[_claim(frame)] == 1), frames[0])


def _picture_file_of(photo: CocoImage, listing: str, files: set[str]) -> str | None:
    """Find an image's own file among those that came with the listing."""
    path, name = PurePosixPath(listing), PureWindowsPath(_composed(photo.file_name)).as_posix()
    images = path.parent.parent / "images"
    places = images / _subset(listing) / name, images / name
    return next((str(place) for place in places if str(place) in files), None)


def _check_picture(frame: LabelledFrame, shape: tuple[int, ...], theirs: np.ndarray | None) -> None:
    """Refuse labels of another picture than ours: CVAT calls the first frame of every video frame_000000."""
    ours = store.image_file(frame)
    if frame.sensor == "lidar" and not ours.exists():
        raise InputError(f"its points are not in {frame.folder}; import into the folder that it came from")
    pictures = [] if theirs is None else [theirs]
    if ours.exists():
        pictures.append(_rgb(ours.read_bytes()))
    if not pictures:
        raise InputError(f"it is not in {frame.folder}; export from CVAT with its images, and give the whole zip")
    if wrong := [each for each in pictures if each.shape[:2] != shape]:
        raise InputError(f"its labels are for {shape[1]}x{shape[0]} pixels, not {wrong[0].shape[1]}x{len(wrong[0])}")
    if not _same_picture(pictures[0], pictures[-1]):
        raise InputError(f"{ours} is another picture of that name; import into another folder")


def _same_picture(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and bool(np.abs(one.astype(np.int16) - other).mean() <= SAME_PICTURE_LEVELS)


def _rgb(data: bytes) -> np.ndarray:
    try:
        return np.asarray(ImageOps.exif_transpose(limits.open_picture(io.BytesIO(data))).convert("RGB"))
    except (OSError, SyntaxError) as error:
        raise InputError("it cannot be read as a picture") from error
