"""Images: a folder of them as a table, the cell that names one, and decoding one as a viewer would show it."""

import os
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from pacda.core.errors import UserError
from pacda.io.files import checksum
from pacda.io.table import Table, text_column

PATH, LABEL = "path", "label"
"""The columns of a folder's table, unless the source calls them otherwise."""
_FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "PNG": ".png",
    "WEBP": ".webp",
    "GIF": ".gif",
    "BMP": ".bmp",
    "TIFF": ".tif .tiff",
    "PPM": ".ppm .pgm .pbm",
    "AVIF": ".avif",
}
"""Pillow knows more, but some of those start another program."""
_SUFFIXES = tuple(" ".join(_FORMATS.values()).split())
_MOST_PIXELS = 2**27  # a camera's 108 million are within it
_MOST_ASPECT = 200  # an encoder scales the shorter side up, so a thin strip would fill the memory


class ImageCell(str):
    """A cell that stands for an image file. Its text is the path as the user knows it."""

    file: Path

    def __new__(cls, text: str, file: Path = Path()) -> Self:
        cell = super().__new__(cls, text)
        cell.file = file
        return cell

    @cached_property
    def content(self) -> str:
        """The checksum of the file, which stays the same if it is moved or renamed."""
        try:
            if not self.file.is_file():
                raise UserError(f"{self.file}: there is no such image. A table's paths are relative to its own folder.")
            return checksum(self.file)
        except OSError as error:
            raise UserError(f"{self.file}: {error.strerror}") from None


def contents(cells: Iterable[str]) -> list[str]:
    """Each image's checksum, or '' for a cell without one."""
    return [cell.content if isinstance(cell, ImageCell) else "" for cell in cells]


def is_folder(data: object) -> bool:
    return isinstance(data, str | Path) and os.path.isdir(data)  # noqa: PTH112 (Path("") is the working folder)


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")  # macOS and Synology put thumbnails in these


def read_folder(folder: Path, column: str = PATH, label: str | None = None) -> Table:
    """A row for each image, in the order of their paths. With `label`, that column has each one's top subfolder."""
    images, others = [], []
    for file in _files_under(folder):
        name = os.fsencode(file.relative_to(folder).as_posix()).decode(errors="backslashreplace")
        if has_image_suffix(name):
            images.append(ImageCell(name, file))
        else:
            others.append(name)
    if not images:
        raise UserError(f"{folder} is a folder without images in {', '.join(_FORMATS)}; give images, or a table's file")
    images.sort()
    names, columns = [column], [text_column(images)]
    if label is not None:
        names.append(label)
        columns.append(text_column(name.partition("/")[0] if "/" in name else "" for name in images))
    rows = np.arange(1, len(images) + 1)
    table = Table(str(folder), names, columns, rows, label=None if label is None else 1, is_folder=True)
    if not others:
        return table
    return table.noting(f"{folder}: files of other kinds are left out, {len(others):,} in all, such as {min(others)}.")


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, except back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return
    try:
        paths = [path for path in folder.iterdir() if not is_hidden(path.name)]
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}") from None
    for path in paths:
        yield from _files_under(path, (*above, real)) if path.is_dir() else [path]


def decoded(file: Path, only_check: bool = False) -> Any:
    """The first frame as a Pillow image: upright, in 8-bit RGB, and on white where it is transparent."""
    from PIL import Image, ImageOps, UnidentifiedImageError  # Pillow is optional

    too_large = f"{file}: the image is above the limit of {_MOST_PIXELS:,} pixels; scale it down, or remove it"
    try:
        # Pillow warns of odd metadata, and of sizes that are judged here.
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=list(_FORMATS)) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise UserError(too_large)
            if max(image.size) > _MOST_ASPECT * min(image.size):
                raise UserError(f"{file}: one side is over {_MOST_ASPECT} times the other; crop it, or remove it")
            if only_check:
                image.draft(None, (1, 1))  # a JPEG is then read to its end in a fraction of the time
                return image.load()
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] in "IF":  # Pillow would clip these to 255, and so make them white
                upright = Image.fromarray(_in_8_bits(upright, image.format))
            if upright.has_transparency_data:
                upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
            return upright.convert("RGB")
    except (UserError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except Exception as error:  # each decoder has its own errors for a damaged file
        cause = f"it is none of {', '.join(_FORMATS)}" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"{file}: the image cannot be read ({cause}); replace it, or remove it") from None


def _in_8_bits(image: Any, file_format: str | None) -> np.ndarray:
    """Floats and 32-bit numbers have no agreed range, so theirs is stretched. A pixel without a value is black."""
    values = np.ma.masked_invalid(np.asarray(image, np.float32))
    has_16_bits = "16" in image.mode or (image.mode, file_format) == ("I", "PPM")  # Pillow widens a PGM file's 16 bits
    low, span = (0, 2**16 - 1) if has_16_bits else (values.min(), values.ptp() or 1)
    grey = ((values - low) * (255 / span)).filled(0).round().astype(np.uint8)
    grey[values.data == image.info.get("transparency", np.nan)] = 255
    return grey
