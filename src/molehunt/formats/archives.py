"""Listing and extraction of zip and 7z archives, and recognition of the archive formats that are not read."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from molehunt.core.atomic_files import PRIVATE_FILE_MODE
from molehunt.core.errors import MolehuntError

ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")  # the second begins an empty archive
SEVEN_ZIP_MAGIC = b"7z\xbc\xaf\x27\x1c"
ARCHIVE_MAGICS = {
    "zip": (*ZIP_MAGICS, b"PK\x07\x08"),
    "7z": (SEVEN_ZIP_MAGIC,),
    "RAR": (b"Rar!\x1a\x07",),
    "bzip2": tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)),
    "xz": (b"\xfd7zXZ\0",),
    "Zstandard": (b"\x28\xb5\x2f\xfd",),
}
TAR_MAGICS = (b"ustar\0", b"ustar  \0")
TAR_MAGIC_OFFSET = 257
ZIP_ENCRYPTED_FLAG = 1
ENCRYPTED_ERROR = "it is in an encrypted archive. Extract the archive with its password, and give the extracted files"
REMEDY = "Extract it, and give the extracted files"


@dataclass(frozen=True)
class ArchiveEntry:
    """A regular file in an archive. `index` is its position there; `name` is never used as a path to write to."""

    index: int
    name: str
    size: int
    checksum: int | None
    modified_date: date


def identify_archive(head: bytes) -> str | None:
    """Return the name of the archive or compression format that begins with `head`, if it is one."""
    if head.startswith(TAR_MAGICS, TAR_MAGIC_OFFSET):
        return "tar"
    return next((name for name, magics in ARCHIVE_MAGICS.items() if head.startswith(magics)), None)


def is_readable_archive(path: Path) -> bool:
    return _read_magic(path).startswith((*ZIP_MAGICS, SEVEN_ZIP_MAGIC))


def list_entries(path: Path) -> list[ArchiveEntry]:
    """Return the regular files of an archive, without decompressing them. Raise MolehuntError if that fails."""
    import py7zr

    with _convert_errors():
        if _read_magic(path) == SEVEN_ZIP_MAGIC:
            with path.open("rb") as file, py7zr.SevenZipFile(file) as seven_zip:
                return [
                    ArchiveEntry(
                        index,
                        info.filename,
                        info.uncompressed,
                        info.crc32,
                        (info.creationtime or datetime.now(UTC)).date(),
                    )
                    for index, info in enumerate(seven_zip.list())
                    if info.is_file
                ]
        with zipfile.ZipFile(path) as archive:
            return [
                ArchiveEntry(index, info.filename, info.file_size, info.CRC, _parse_zip_date(info))
                for index, info in enumerate(archive.infolist())
                if not info.is_dir()
            ]


def extract_entries(path: Path, output_paths: Mapping[ArchiveEntry, Path]) -> dict[ArchiveEntry, str]:
    """Write each entry to its output path, and return the causes for those that could not be written whole."""
    try:
        with _convert_errors():
            if _read_magic(path) != SEVEN_ZIP_MAGIC:
                return _extract_zip_entries(path, output_paths)
            _extract_seven_zip_entries(path, output_paths)
    except MolehuntError as error:
        return dict.fromkeys(output_paths, error.cause)
    return {}


def _extract_zip_entries(path: Path, output_paths: Mapping[ArchiveEntry, Path]) -> dict[ArchiveEntry, str]:
    """zipfile stops at an entry's declared size, so a false header cannot evade the limits on size."""
    causes = {}
    with zipfile.ZipFile(path) as archive:
        for entry, output_path in output_paths.items():
            info = archive.infolist()[entry.index]
            if info.flag_bits & ZIP_ENCRYPTED_FLAG:
                causes[entry] = ENCRYPTED_ERROR
                continue
            try:
                with _convert_errors(), archive.open(info) as stream, output_path.open("wb") as output_file:
                    shutil.copyfileobj(stream, output_file)
            except MolehuntError as error:
                causes[entry] = error.cause
    return causes


def _extract_seven_zip_entries(path: Path, output_paths: Mapping[ArchiveEntry, Path]) -> None:
    """Extract all entries in one pass, because a solid archive cannot be read from the middle."""
    import py7zr

    with (
        tempfile.TemporaryDirectory(dir=next(iter(output_paths.values())).parent) as directory,
        path.open("rb") as file,
        py7zr.SevenZipFile(file) as archive,
    ):
        # py7zr rejects a name that leads outside `directory`.
        archive.extract(directory, [entry.name for entry in output_paths], enable_symlink=False)
        for entry, output_path in output_paths.items():
            extracted_path = py7zr.helpers.get_sanitized_output_path(entry.name, Path(directory).absolute())
            extracted_path.replace(output_path).chmod(PRIVATE_FILE_MODE)


@contextmanager
def _convert_errors() -> Iterator[None]:
    import py7zr

    try:
        yield
    except MolehuntError:
        raise
    # Each codec has its own exception type, and damaged headers also raise built-in ones.
    except Exception as error:
        if isinstance(error, py7zr.PasswordRequired):
            raise MolehuntError(ENCRYPTED_ERROR) from error
        # The error's own text may quote a member's name or a temporary path.
        detail = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        cause = f"the archive is truncated, damaged or compressed by an unsupported method ({detail})"
        raise MolehuntError(f"{cause}. Export it again, or extract it and give the extracted files") from error


def _read_magic(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(len(SEVEN_ZIP_MAGIC))
    except OSError:  # the reader gets the same error, and reports it
        return b""


def _parse_zip_date(info: zipfile.ZipInfo) -> date:
    try:
        return date(*info.date_time[:3])
    except ValueError:  # a streaming writer may leave the date zero
        return datetime.now(UTC).date()
