"""The least that any verifier must do: inflate, CRC and SHA-256 every member, on two threads."""

import hashlib
import os
import struct
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

from isal import igzip_lib, isal_zlib


def check(descriptor: int, member: zipfile.ZipInfo) -> None:
    offset = member.header_offset + 30 + sum(struct.unpack("<HH", os.pread(descriptor, 4, member.header_offset + 26)))
    end, crc, sha256 = offset + member.compress_size, 0, hashlib.sha256()
    inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
    while not inflater.eof:
        data = os.pread(descriptor, min(1 << 18, end - offset), offset) if inflater.needs_input else b""
        offset += len(data)
        data = inflater.decompress(data, 1 << 20)
        crc = isal_zlib.crc32(data, crc)
        sha256.update(data)
    assert crc == member.CRC


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file, zipfile.ZipFile(file) as archive, ThreadPoolExecutor(2) as pool:
        members = sorted((m for m in archive.infolist() if m.compress_type), key=lambda member: -member.file_size)
        list(pool.map(lambda member: check(file.fileno(), member), members))
