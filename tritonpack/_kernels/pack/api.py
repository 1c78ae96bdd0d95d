"""`tritonpack.pack`."""

from typing import Annotated

from ..._events import current_listener
from ..._options import flags
from ..._options.choices import interpreter_choice
from ..._options.flag import Flag, public
from ..._options.groups import split
from ..._options.values import StrPath, out_folder, texts
from ..rehearse.api import Gpus, Interpreter, Python, Timeout
from . import run as pipeline
from .run import PackReport

Name = Annotated[str, Flag("NAME", "the wheel's project, such as myapp-kernels")]
WheelVersion = Annotated[str | None, Flag("VERSION", "the wheel's version (default: 0.1.0)")]
OnGpu = Annotated[
    bool,
    Flag(None, "run the command on this machine's GPU, and pack its autotuners' choices and torch.compile's cache too"),
]
Out = Annotated[StrPath, Flag("FOLDER", "default: %(default)s", spellings=("--out", "-o"))]


@public
def pack(
    command: flags.Command,
    *,
    name: Name,
    wheel_version: WheelVersion = None,
    gpu: Gpus = (),
    on_gpu: OnGpu = False,
    python: Python = None,
    interpreter: Interpreter = None,
    out: Out = "dist",
    timeout: Timeout = None,
) -> PackReport:
    """Run a command, given as a list of words, and write a wheel of its kernels, as `tritonpack pack` does.

    This runs the command's code. If it would fail, the report's `ok` is false and there is no wheel.
    """
    asked = pipeline.PackOptions(
        name=name,
        version=wheel_version,
        gpus=split(texts(gpu)),
        on_gpu=on_gpu,
        interpreter=interpreter_choice(interpreter, python),
        out=out_folder(out),
        timeout=timeout,
    )
    return pipeline.pack(texts(command), asked, current_listener())
