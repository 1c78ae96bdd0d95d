"""Reading the events of a command that is still writing them."""

import io
from pathlib import Path

from tritonpack._kernels.rehearse.events import EventFile, Note

LINE = b'{"event": "note", "text": "whole"}\n'


class GrowingFile(io.FileIO):
    """The rest of its line is appended just after a reader has met its end."""

    def readinto(self, buffer):
        count = super().readinto(buffer)
        if not count:
            Path(self.name).write_bytes(LINE)
        return count


def test_a_line_that_is_finished_during_a_read_is_read_whole_by_the_next(tmp_path, monkeypatch):
    events = EventFile(tmp_path / "events")
    events.path.write_bytes(LINE[:9])
    with monkeypatch.context() as patch:
        real_open = Path.open
        patch.setattr(
            Path,
            "open",
            lambda path, mode: io.BufferedReader(GrowingFile(path)) if mode == "rb" else real_open(path, mode),
        )
        assert events.read_new() == []
    events.path.write_bytes(LINE)
    assert (events.read_new(), events.read_new()) == ([Note("whole")], [])
