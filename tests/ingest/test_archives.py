import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import polars as pl
import py7zr
import pytest
from exports import make_okta_record, to_json_lines

from molehunt.core.settings import Settings
from molehunt.events.store import EventStore
from molehunt.ingest import archive_expansion
from molehunt.ingest.discovery import find_sources
from molehunt.ingest.loader import add_logs
from molehunt.ingest.state import IngestState


def make_log(*ids):
    return to_json_lines(*(make_okta_record(uuid=record_id) for record_id in ids)).encode()


def make_zip(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, (2021, 4, 1, 0, 0, 0)), content, compression)
    return buffer.getvalue()


def make_seven_zip(members):
    buffer = io.BytesIO()
    with py7zr.SevenZipFile(buffer, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as archive:
        for name, content in members.items():
            archive.writestr(content, name)
    return buffer.getvalue()


def make_encrypted_seven_zip(**options):
    buffer = io.BytesIO()
    with py7zr.SevenZipFile(buffer, "w", password="secret", **options) as archive:
        archive.writestr(make_log("a"), "a.json")
    return buffer.getvalue()


def make_encrypted_zip():
    content = bytearray(make_zip({"a.json": make_log("a")}))
    content[content.index(b"PK\x01\x02") + 8] |= 1  # the flag for encryption in the central directory
    return bytes(content)


def make_tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        info = tarfile.TarInfo("a.json")
        info.size = len(log := make_log(*"abcdef"))
        archive.addfile(info, io.BytesIO(log))
    return buffer.getvalue()


def ingest(files, state=None, exclude=(), settings=None):
    """Write `files` to logs/, and read only those."""
    Path("logs").mkdir(exist_ok=True)
    for name, content in files.items():
        Path("logs", name).write_bytes(content)
    sources = find_sources([f"logs/{name}" for name in files], exclude)
    return add_logs(state or IngestState(EventStore(Path("run/events"))), sources, settings or Settings())


def load_events(result, *columns):
    store = result.state.store
    events = store.scan_events(None, store.weeks).select(pl.col(columns).cast(pl.String))
    return sorted(events.collect().rows())


def get_notes(result):
    return {file.file: file.note for file in result.summary.files if not file.format}


both_formats = pytest.mark.parametrize("make_archive", [make_zip, make_seven_zip])


@both_formats
def test_events_are_located_by_archive_member_and_line(make_archive):
    inner = make_seven_zip({"c.json": make_log("c")})
    members = {"okta/a.json": make_log("a1", "a2"), "b.json.gz": gzip.compress(make_log("b")), "inner.7z": inner}
    result = ingest({"export": make_archive(members | {"empty.log": b""})})
    assert load_events(result, "id", "source", "line") == [
        ("a1", "logs/export/okta/a.json", "1"),
        ("a2", "logs/export/okta/a.json", "2"),
        ("b", "logs/export/b.json.gz", "1"),
        ("c", "logs/export/inner.7z/c.json", "1"),
    ]
    assert get_notes(result) == {"logs/export/empty.log": "it is empty"}
    assert list(Path("run").iterdir()) == [Path("run/events")]


@both_formats
def test_only_new_and_changed_members_are_extracted_again(make_archive, monkeypatch):
    members = {"a.json": make_log("a"), "b.json": make_log("b")}
    state = ingest({"x": make_archive(members)}).state
    extracted_names = []
    extract_entries = archive_expansion.extract_entries

    def record_extraction(path, output_paths):
        extracted_names.extend(entry.name for entry in output_paths)
        return extract_entries(path, output_paths)

    monkeypatch.setattr(archive_expansion, "extract_entries", record_extraction)
    result = ingest({"x": make_archive(members)}, state)
    assert (extracted_names, [file.earlier for file in result.summary.files]) == ([], [True, True])
    result = ingest({"x": make_archive(members | {"b.json": make_log("b", "b2"), "c.json": make_log("c")})}, state)
    assert extracted_names == ["b.json", "c.json"]
    assert load_events(result, "id") == [("a",), ("b",), ("b2",), ("c",)]


def test_new_settings_read_the_members_of_an_earlier_archive_again():
    def make_settings(user_column):
        return Settings(sources=[{"columns": {"time": "At", "user": user_column}, "action": "logon"}])

    archive = make_zip({"inner.zip": make_zip({"vpn.csv": b"At,Login,Owner\n2024-03-05T09:15:00Z,ann,bo\n"})})
    state = ingest({"old.zip": archive}, settings=make_settings("Login")).state
    result = ingest({"new.json": make_log("n")}, state, settings=make_settings("Owner"))
    assert load_events(result, "user") == [("ANN@CORP.EXAMPLE",), ("BO",)]


def test_members_are_skipped_like_the_files_of_a_directory():
    names = ["a.json", ".hidden", "__MACOSX/a.json", "answers/b.json", "old/c.json", "d.bak", "run/run.json", "run/e"]
    result = ingest({"x.zip": make_zip({name: make_log(name) for name in names})}, exclude=["old", "*.bak"])
    assert [file.file for file in result.summary.files] == ["logs/x.zip/a.json"]


def test_a_log_without_years_is_dated_by_its_member():
    line = b"Mar  5 09:15:00 web1 sshd[7]: Accepted password for ann from 192.0.2.7 port 5 ssh2\n"
    [(time,)] = load_events(ingest({"x.zip": make_zip({"auth.log": line})}), "time")
    assert time.startswith("2021-03-05")


def test_a_member_name_is_never_a_path_to_write_to():
    result = ingest({"x.zip": make_zip({"../../escaped.json": make_log("a")})})
    assert load_events(result, "id") == [("a",)]
    assert not list(Path().rglob("escaped.json"))


def test_a_damaged_zip_member_costs_only_that_member():
    content = make_zip({"a.json": make_log("good"), "b.json": make_log("evil")}, zipfile.ZIP_STORED)
    result = ingest({"x.zip": content.replace(b"evil", b"live")})
    assert load_events(result, "id") == [("good",)]
    assert "damaged" in get_notes(result)["logs/x.zip/b.json"]


def nest_archives(depth):
    return make_zip({"x.zip": nest_archives(depth - 1)} if depth > 1 else {"a.json": make_log("a")})


UNREADABLE_CASES = {
    "truncated zip": (lambda: make_zip({"a.json": make_log("a")})[:-30], "truncated"),
    "truncated 7z": (lambda: make_seven_zip({"a.json": make_log("a")})[:-30], "truncated"),
    "encrypted zip": (make_encrypted_zip, "password"),
    "encrypted 7z": (make_encrypted_seven_zip, "password"),
    "encrypted 7z header": (lambda: make_encrypted_seven_zip(header_encryption=True), "password"),
    "tar": (make_tar, "archive (tar)"),
    "tar.gz": (lambda: gzip.compress(make_tar()), "archive (tar)"),
    "rar": (lambda: b"Rar!\x1a\x07\x01\x00" + bytes(40), "archive (RAR)"),
    "unnamed inner zip": (lambda: make_zip({"inner": nest_archives(1)}), "archive (zip)"),
    "empty": (lambda: make_zip({}), "holds no files"),
    "workbook": (lambda: make_zip({"[Content_Types].xml": b"<Types/>"}), "as CSV"),
    "nesting": (lambda: nest_archives(4), "deeper than the limit of 3"),
    "member count": (lambda: make_zip({f"{index}.json": b"" for index in range(11)}), "limit of 10 files"),
    "size": (lambda: make_zip({"a.json": bytes(2_000_000)}), "limit of 1,500,000 bytes"),
}


@pytest.mark.parametrize(("make_content", "expected"), UNREADABLE_CASES.values(), ids=UNREADABLE_CASES)
def test_an_unreadable_archive_is_named_and_other_files_are_read(make_content, expected, monkeypatch):
    monkeypatch.setattr(archive_expansion, "MAX_MEMBER_COUNT", 10)
    monkeypatch.setattr(archive_expansion, "MIN_EXPANSION_LIMIT_BYTES", 1_500_000)
    result = ingest({"x": make_content(), "plain.json": make_log("p")})
    [note] = get_notes(result).values()
    assert expected in note
    assert load_events(result, "id") == [("p",)]


def test_archives_are_read_up_to_the_nesting_limit():
    assert load_events(ingest({"x.zip": nest_archives(3)}), "source") == [("logs/x.zip/x.zip/x.zip/a.json",)]
