"""Bytes become the text that was written, or an error that names the line."""

import io
import itertools

import pytest

from pacda.core.errors import UserError
from pacda.io.files import text_lines

WESTERN = ["é", "café", "Größe", "„Spaß“", "€5", "±½°", "naïve — “so”", "ÀÉÎÕÜ", "ÿ", "™©®", "São João", "x\xa0y"]
WORDS = [
    *WESTERN,
    *(
        "plain",
        "Привет",
        "Ελλάδα",
        "שלום",
        "مرحبا",
        "上海马上",
        "こんにちは",
        "한국어",
        "ไทย",
        "हिन्दी",
        "ગુજરાતી",
        "Łódź",
    ),
    *("Łódź", "“一”", "😊😀🎉", "∑∫√≈⊕", "│┌─┐▓", "aЖ中ع☃", "\u200b\ue000\ufffd", "Ã©", "\x1b[1m", "#$%^&*"),
]
WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def read(content):
    return list(text_lines(io.BytesIO(content), "t"))


def texts(word):
    yield from (f"a,b\n1,{word}\n", f"{word},{word}\n{word},1", f'[{{"a": "{word}"}}]', f"{word}\n{word}\n")
    yield "id;text\n" + "".join(f"{k};{word}\n" for k in range(400))
    yield "text,y\n" + f"{word * 300},1\n" * 3


def attempt(content):
    try:
        return read(content)
    except UserError as error:
        return str(error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", *WIDE])
def test_any_script_is_read_in_any_unicode_encoding(encoding):
    for word in WORDS:
        for text in texts(word):
            found = attempt(text.encode(encoding))
            if not text[0].isascii() and isinstance(found, str) and encoding.endswith(("-le", "-be")):
                # Without a mark, the first line needs an ASCII character.
                assert b"\0" not in text.encode(encoding).partition(b"\n")[0]
            else:
                assert found == text.split("\n")


def test_windows_1252():
    for text in itertools.chain.from_iterable(map(texts, WESTERN)):
        assert read(text.encode("cp1252")) == text.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["", "1", "é", "€\n", "a\n", "é,è"])
def test_tiny_files(text, encoding):
    assert read(text.encode(encoding)) == text.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("n_ascii", range(2**21 - 2, 2**21 + 1))
def test_a_first_accent_after_megabytes(encoding, n_ascii):
    assert read(("x" * n_ascii + "€é\nü").encode(encoding))[-2:] == ["x" * n_ascii + "€é", "ü"]


@pytest.mark.parametrize("block", [5, 2**18])
@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a\né\nb\n".encode() + "é\n".encode("cp1252"), 4),
        ("a\né\nb\n".encode("cp1252") + "é\n".encode(), 4),
        ("a\né\n".encode("cp1252") + "Жук\n".encode(), 3),
        ("a\né,".encode("cp1252") + "é\n".encode(), 2),
        ("a\né,".encode() + "é\n".encode("cp1252"), 2),
        ("a,b\n1,2\n".encode("utf-16") + b"3,4\n", 3),
        ("a,b\n1,2\n".encode("utf-16") + b"3,45\n", 3),
        (b"a\n\x81\n", 2),
    ],
)
def test_mixed_encodings_name_the_line(monkeypatch, block, content, line):
    monkeypatch.setattr("pacda.io.files._BLOCK", block)
    assert attempt(content).startswith(f"t, line {line}: the file mixes encodings")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("n_rows", [1, 2, 30, 3000])
def test_a_nul_names_its_line(encoding, n_rows):
    for fault in ("2,x\0y\n", "2,x\0\n", "2,\0x\0y\n", "\0" * 8, "\0" * 5000):
        content = ("name,é\n" * n_rows + fault).encode(encoding)
        assert str(attempt(content)).startswith(f"t, line {n_rows + 1}: there is a NUL"), fault[:9]
