"""Editing one small file of a base wheel, or correcting its hash in RECORD."""

from ..._catalog.build_record import Edit, Rehash
from ..._errors import BadWheelError
from ..._triton.code import MAX_SOURCE_BYTES
from ..._wheels.base_wheel import BaseWheel


def edited_text(data: bytes, edit: Edit) -> bytes:
    """A file's bytes after an edit, which fails unless each old text occurs exactly once."""
    for old, new in edit.replacements:
        count = data.count(old.encode())
        if count != 1:
            raise BadWheelError(
                f"the edit {edit.name} needs {old!r} once in {edit.file}, which has it {count} times",
                "This Triton's code differs from what the edit was written for.",
            )
        data = data.replace(old.encode(), new.encode())
    return data


def edit_base(base: BaseWheel, edit: Edit) -> BaseWheel:
    """The base wheel with one file edited."""
    member = f"{base.code.package}/{edit.file}"
    return base.with_files({member: edited_text(base.read(member, MAX_SOURCE_BYTES), edit)})


def rehashed_base(base: BaseWheel, step: Rehash) -> BaseWheel:
    """The base wheel with these files written anew, unchanged, which gives them their true hashes."""
    members = [f"{base.code.package}/{path}" for path in step.files]
    contents = {member: base.archive.read(member, MAX_SOURCE_BYTES) for member in members}
    return base.with_files(contents)
