"""Reads one file from standard input and prints what it holds, as JSON.

This runs as a process of its own, so that a large file cannot hold up other replies, and a hostile one can crash or
exhaust only this process. It imports nothing of Chinwag's, and only the parser that the file needs.
"""

import base64
import csv
import io
import json
import re
import resource
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_CHARACTERS = 2_000_000
MAX_PAGES = 2_000
MAX_UNPACKED_MB = 300
MAX_MEGAPIXELS = 210
MAX_MEMORY_MB = 512
MAX_SECONDS = 60
IMAGE_SIDE = 2000  # what Anthropic allows in a request with many images
IMAGE_PIXELS = 2_500_000
LOSSLESS_BYTES = 400_000
COLOUR_CODE = re.compile(rb"\x1b\[[0-9;]*[mK]")  # build logs are full of them
UNKNOWN = "only images, text, PDF, docx and spreadsheet files can be read"
LOCKED = "it needs a password; send a copy without one"


class UnreadableError(Exception):
    """The message is the reason, as it follows "Skipped report.pdf:"."""


def read(data: bytes, vision: bool) -> dict[str, str]:
    """Gives `image`, or `text` and perhaps a `caveat`. The bytes decide the type, since names and labels lie."""
    if data[:1024].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"%PDF-"):
        return _pdf(data)
    if data.startswith(b"PK\x03\x04"):
        return _collect(_zipped_document(data))
    if data.startswith(b"\xd0\xcf\x11\xe0"):  # xls, doc, and any Office file with a password
        return _collect(_sheets(data))
    if b"\0" in data and (image := _open_image(data)):  # text is spared the time that Pillow takes to load
        if not vision:
            raise UnreadableError("this model cannot see images")
        return {"image": _shrink(image)}
    return _collect([_text(data)])


def _collect(pieces: Iterable[str]) -> dict[str, str]:
    text = io.StringIO()
    for piece in pieces:
        text.write(piece[: MAX_CHARACTERS + 1])
        if text.tell() > MAX_CHARACTERS:
            caveat = f"only its first {MAX_CHARACTERS:,} characters were read"
            return {"text": text.getvalue()[:MAX_CHARACTERS], "caveat": caveat}
    if not text.getvalue().strip():
        raise UnreadableError("it holds no text")
    return {"text": text.getvalue().strip("\n")}


def _text(data: bytes) -> str:
    import chardet

    data = COLOUR_CODE.sub(b"", data)
    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=4 * MAX_CHARACTERS, prefer_superset=True
    )
    if not (encoding := found["encoding"]):
        raise UnreadableError(UNKNOWN)
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read(MAX_CHARACTERS + 1)


def _pdf(data: bytes) -> dict[str, str]:
    import pypdfium2  # type: ignore[import-untyped]

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UnreadableError(LOCKED) from None
        raise
    if len(document) > MAX_PAGES:
        raise UnreadableError(f"it has more than {MAX_PAGES:,} pages; send a part of it")
    blank = 0

    def pages() -> Iterator[str]:
        nonlocal blank
        for number, page in enumerate(document, 1):
            # U+FFFE stands for a hyphen at the end of a line.
            text = page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "-").strip()
            page.close()
            blank += not text
            yield f"[Page {number}]\n{text}\n\n"

    result = _collect(pages())
    if blank == len(document):
        raise UnreadableError("it holds no text; if it is a scan, send its pages as images")
    return ({"caveat": f"{blank} of its {len(document)} pages had no text to read"} if blank else {}) | result


def _zipped_document(data: bytes) -> Iterator[str]:
    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_MB * 2**20:
        raise UnreadableError(f"it unpacks to more than {MAX_UNPACKED_MB} MB; send a part of it")
    folders = {member.filename.replace("\\", "/").partition("/")[0] for member in members}
    if "word" in folders:
        return _docx(data)
    if folders & {"xl", "content.xml"}:
        return _sheets(data)
    raise UnreadableError(UNKNOWN)


def _docx(data: bytes) -> Iterator[str]:
    from docx2python import docx2python

    with docx2python(io.BytesIO(data), duplicate_merged_cells=False) as document:
        # Running text comes as a table of one cell.
        for row in (row for table in document.document for row in table):
            between = " " if len(row) > 1 else "\n"
            yield " | ".join(between.join(filter(None, cell)) for cell in row) + "\n"


def _sheets(data: bytes) -> Iterator[str]:
    import python_calamine as calamine

    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError:
        raise UnreadableError(LOCKED) from None
    except calamine.CalamineError:
        raise UnreadableError("it is locked, damaged or in another format; save it as docx, xlsx or PDF") from None
    for about in workbook.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        if not (sheet := workbook.get_sheet_by_name(about.name, load_merged_cells=False)).end:
            continue
        yield f"\n[Sheet: {about.name}{'' if about.visible == calamine.SheetVisibleEnum.Visible else ' (hidden)'}]\n"
        for row in sheet.iter_rows(preserve_errors=True):
            if any(cell != "" for cell in row):
                csv.writer(line := io.StringIO(), lineterminator="\n").writerow(map(_cell, row))
                yield line.getvalue()


def _cell(value: Any) -> Any:
    """As Excel shows it: a number to 15 digits, and an error such as #DIV/0! by name."""
    return f"{value:.15g}" if isinstance(value, float) else getattr(value, "value", value)


def _open_image(data: bytes) -> "Image | None":
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # `_shrink` has its own limit
    with suppress(OSError, ValueError):
        return Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF"])
    return None


def _shrink(image: "Image") -> str:
    """Gives a data URL. Writing the image anew also drops its metadata, such as where a photo was taken."""
    from PIL import Image, ImageOps

    pixels = image.width * image.height
    if pixels > MAX_MEGAPIXELS * 10**6:
        raise UnreadableError(f"it has more than {MAX_MEGAPIXELS} megapixels; send a smaller copy")
    scale = min(1, (IMAGE_PIXELS / pixels) ** 0.5, IMAGE_SIDE / max(image.size))
    size = (max(1, int(image.width * scale)), max(1, int(image.height * scale)))
    is_photo = image.format in ("JPEG", "MPO")
    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value / 256).convert("L")
    elif image.mode in ("1", "P"):
        image = image.convert("RGBA")
    image.thumbnail(size)
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flat = Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    for kind in ["jpeg"] if is_photo else ["png", "jpeg"]:
        flat.save(saved := io.BytesIO(), kind, quality=85)
        if saved.tell() <= LOSSLESS_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(saved.getvalue()).decode()}"


def main() -> None:
    limits = {resource.RLIMIT_DATA: MAX_MEMORY_MB * 2**20, resource.RLIMIT_CPU: MAX_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError):  # it is lower already, or this system has no such limit
            resource.setrlimit(kind, (limit, limit))
    try:
        result = read(sys.stdin.buffer.read(), vision="--vision" in sys.argv)
    except UnreadableError as error:
        result = {"problem": str(error)}
    sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
