import asyncio
import base64
import io
import zipfile
from pathlib import Path

import psutil
import pypdfium2
import pytest
from PIL import Image

from chinwag.core.errors import RefusedError, RequestRejectedError
from chinwag.core.events import Attachment
from chinwag.core.log import Entry, text_of
from chinwag.core.model import Completion, ModelRequest, ModelSpec
from chinwag.features.attachments import WithImages, delete_files, images, parsers, read_attachments
from chinwag.features.attachments.images import keep_image

FILES = Path(__file__).with_name("files")


def sample(name):
    return (FILES / name).read_bytes()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def pdf(pages, blank=0):
    document, page = pypdfium2.PdfDocument.new(), pypdfium2.PdfDocument(sample("page.pdf"))
    for _ in range(pages):
        document.import_pages(page)
    for _ in range(blank):
        document.new_page(100, 100)
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(name, megabytes):
    archive = zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open(name, "w") as member:
        for _ in range(megabytes):
            member.write(bytes(2**20))
    return file.getvalue()


async def read(store, files, vision=True):
    async def download(attachment, max_bytes):
        if isinstance(data := files[attachment.name], Exception):
            raise data
        return data

    attachments = [Attachment(name=name, size=1, source=f"https://files.test/{name}") for name in files]
    return await read_attachments(attachments, download, store, "s1", vision=vision)


class Model:
    def __init__(self, vision=True, rejects=lambda urls: False):
        self.spec, self.rejects = ModelSpec("test", 100_000, 1000, vision=vision), rejects
        self.images, self.texts = [], []

    async def complete(self, request):
        parts = request.messages[-1]["content"]
        self.images.append([part["image_url"]["url"] for part in parts if "image_url" in part])
        self.texts.append(text_of(parts))
        if self.rejects(self.images[-1]):
            raise RequestRejectedError("The provider refused the request.")
        return Completion({"role": "assistant", "content": "ok"}, "test")


async def ask(model, store, parts):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]
    return await WithImages(model, store).complete(ModelRequest(messages, [], None, None))


async def as_the_model_sees(store, data):
    parts, notes = await read(store, {"picture.webp": data})
    assert not notes and "files.test" not in str(parts)
    await ask(model := Model(), store, parts)
    label, encoded = model.images[0][0].split(";base64,")
    image = Image.open(io.BytesIO(base64.b64decode(encoded)))
    assert label == f"data:{image.get_format_mimetype()}"
    return image


async def kept(store, *data_urls):
    return [await keep_image(store, "s1", Attachment(name="a", size=1, source=url), url) for url in data_urls]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_text_reads_the_same_however_it_was_saved(store, encoding):
    parts, notes = await read(store, {"Image_1.markdown": "# Plan\r\n\r\nCafé opens at 07:45\r\n".encode(encoding)})
    assert text_of(parts) == "[File: Image_1.markdown]\n# Plan\n\nCafé opens at 07:45\n[End of Image_1.markdown]"
    assert not notes


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\x1b[31mFAIL\x1b[0m tea\n", "FAIL tea"),
        (b"BMW,3\nAudi,4\nSaab,5\nFiat,6\n", "BMW,3\nAudi,4"),
        ("name;price\nMüller;3,50 €\nJosé;4\n".encode("cp1252"), "Müller;3,50 €"),
        (b"plain\n" * 50_000 + "café".encode(), "café"),
        (sample("page.pdf"), "[Page 1]\nCafé opens at 07:45"),
        (sample("plan.docx"), "Confidential\nCafé plan\nOpens at 07:45 — 日本語."),
        (sample("plan.docx"), "Item | Note | Price\nTea |  | 3.50\nThe end."),
        (
            sample("prices.xlsx"),
            '[Sheet: Prices]\nItem,Count,Price,Due,Paid\n"Café, large",12,0.3,2026-03-04,True\n007,',
        ),
        (sample("prices.xlsx"), "[Sheet: Notes]\n日本語,#DIV/0!"),
    ],
    ids=["log", "like-bmp", "excel-csv", "late-accent", "pdf", "docx", "docx-table", "xlsx", "xlsx-sheets"],
)
async def test_the_bytes_decide_what_a_file_is(store, data, text):
    parts, notes = await read(store, {"misnamed.png": data})
    assert text in text_of(parts)
    assert not notes


async def test_a_long_pdf_is_read_whole_and_pages_without_text_are_mentioned(store):
    parts, notes = await read(store, {"report.pdf": pdf(300, blank=2)})
    assert text_of(parts).count("Café opens") == 300
    assert notes == ["report.pdf: 2 of its 302 pages had no text to read."]


async def test_a_very_long_text_is_cut_and_says_so(store):
    parts, notes = await read(store, {"big.log": b"a line of the log\n" * 200_000})
    assert parsers.MAX_CHARACTERS < len(text_of(parts)) < parsers.MAX_CHARACTERS + 200
    assert notes == ["big.log: only its first 2,000,000 characters were read."]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        pytest.param(lambda: b"", "holds no text", id="empty"),
        pytest.param(lambda: bytes(range(256)) * 9, "only images, text", id="binary"),
        pytest.param(lambda: zipped("notes.txt", 1), "only images, text", id="zip"),
        pytest.param(lambda: zipped("word/document.xml", 301), "unpacks to more than 300 MB", id="bomb"),
        pytest.param(lambda: sample("plan.docx")[:900], "damaged", id="half a docx"),
        pytest.param(lambda: sample("far_corner.xlsx"), "too complex", id="billions of cells"),
        pytest.param(lambda: sample("locked.pdf"), "needs a password", id="locked"),
        pytest.param(lambda: pdf(0, blank=1), "if it is a scan", id="scan"),
        pytest.param(lambda: pdf(0, blank=2001), "more than 2,000 pages", id="pages"),
        pytest.param(lambda: saved(Image.new("1", (15_000, 15_000)), "png"), "megapixels", id="pixels"),
        pytest.param(lambda: RefusedError("the app lacks files:read."), "files:read", id="download"),
    ],
)
async def test_a_skipped_file_is_explained_to_the_reader_and_the_model_and_costs_no_other_file(store, make, reason):
    parts, (note,) = await read(store, {"bad": make(), "good": sample("prices.xlsx")})
    assert note.startswith("Skipped bad: ") and reason in note
    assert note in text_of(parts) and "[Sheet: Prices]" in text_of(parts)


async def test_oversized_and_surplus_files_are_not_downloaded(store):
    film = Attachment(name="film.mov", size=51 * 2**20, source="")
    _, notes = await read_attachments([film] * 21, None, store, "s1", vision=True)
    assert "larger than 50 MB" in notes[0] and "all but the first 20" in notes[-1]


async def test_a_parser_that_takes_too_long_is_ended(store, monkeypatch):
    monkeypatch.setattr(parsers, "MAX_SECONDS", 0)
    _, (note,) = await read(store, {"slow.pdf": sample("page.pdf")})
    assert "took more than" in note
    assert not [each for each in psutil.Process().children() if parsers.__file__ in each.cmdline()]


async def test_more_messages_than_there_are_parsers_are_all_read(store):
    results = await asyncio.gather(*(read(store, {f"{n}.xlsx": sample("prices.xlsx")}) for n in range(6)))
    assert all(f"[File: {n}.xlsx]\n[Sheet: Prices]" in text_of(parts) for n, (parts, _) in enumerate(results))


async def test_a_large_photo_is_shrunk_turned_upright_and_stripped_of_metadata(store):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "A camera"
    photo = saved(Image.effect_noise((4000, 3000), 60).convert("RGB"), "jpeg", quality=95, exif=exif)
    assert len(photo) > 9e6
    image = await as_the_model_sees(store, photo)
    assert image.width < image.height <= 2000 and not image.getexif()


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "seen"),
    [("RGBA", (0, 0, 0, 0), "png", 255), ("I;16", 0x8000, "png", 128), ("P", 0, "gif", 0), ("RGB", "black", "bmp", 0)],
)
async def test_an_image_of_any_kind_looks_as_it_did_on_a_white_page(store, mode, colour, kind, seen):
    image = await as_the_model_sees(store, saved(Image.new(mode, (40, 30), colour), kind))
    assert (image.format, image.size, image.getpixel((5, 5))) == ("PNG", (40, 30), (seen,) * 3)


async def test_a_model_without_vision_gets_a_note_for_new_and_earlier_images(store):
    _, notes = await read(store, {"a.png": saved(Image.new("RGB", (9, 9)), "png")}, vision=False)
    assert notes == ["Skipped a.png: this model cannot see images."]
    await ask(model := Model(vision=False), store, await kept(store, "data:a"))
    assert model.images == [[]] and "cannot see images" in model.texts[0]


async def test_our_copy_expires_or_is_erased_and_then_becomes_a_note(store):
    parts = await kept(store, "data:a", "data:b")
    for key in await store.redis.keys(store.key("image", "*")):
        assert 29 * 86400 < await store.redis.ttl(key) <= 30 * 86400
    await delete_files(store, [Entry(), Entry(attached=parts[:1])])
    await ask(model := Model(), store, parts)
    assert model.images == [["data:b"]] and "no longer available" in model.texts[0]


async def test_a_request_holds_only_the_newest_images(store, monkeypatch):
    urls = [f"data:{number:05}" for number in range(40)]
    parts = await kept(store, *urls)
    await ask(model := Model(), store, parts)
    monkeypatch.setattr(images, "REQUEST_BYTES", 35)
    await ask(model, store, parts)
    assert model.images == [urls[-20:], urls[-3:]]


async def test_a_rejected_image_fails_neither_its_turn_nor_later_ones(store):
    parts, model = await kept(store, "data:a"), Model(rejects=bool)
    assert "dropped" in (await ask(model, store, parts)).notes[0]
    assert not (await ask(model, store, parts)).notes
    assert model.images == [["data:a"], [], []]


async def test_images_are_kept_when_the_rejection_was_about_something_else(store):
    parts = await kept(store, "data:a")
    with pytest.raises(RequestRejectedError):
        await ask(Model(rejects=lambda urls: True), store, parts)
    await ask(model := Model(), store, parts)
    assert model.images == [["data:a"]]
