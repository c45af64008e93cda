"""Checks with Python's zipfile that a zip holds a directory, uncompressed: check_zip.py ZIP DIR"""
import os
import sys
import zipfile
import zlib

UTF8_FLAG = 0x800


def name_of(member: zipfile.ZipInfo) -> bytes:
    name = member.filename.encode("utf-8" if member.flag_bits & UTF8_FLAG else "cp437")
    is_text = name.decode(errors="replace").encode() == name
    assert name.isascii() or is_text == bool(member.flag_bits & UTF8_FLAG), name
    return os.path.normpath(name)


def checksum(path: bytes) -> int:
    if os.path.islink(path):
        return zlib.crc32(os.readlink(path))
    total = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def main(path: str, top: bytes) -> None:
    with zipfile.ZipFile(path) as archive:
        members = {os.path.join(top, name_of(member)): member for member in archive.infolist()}
        assert set(members) == {os.path.join(directory, name)
                                for directory, directories, files in os.walk(top)
                                for name in directories + files}
        for name, member in members.items():
            assert member.compress_type == zipfile.ZIP_STORED
            assert member.external_attr >> 16 == os.lstat(name).st_mode
            assert member.is_dir() or member.CRC == checksum(name), name
        assert archive.testzip() is None


if __name__ == "__main__":
    main(sys.argv[1], os.fsencode(sys.argv[2]))
