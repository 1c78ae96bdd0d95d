"""Making a virtual environment with uv, from the indexes that pip would use.

uv links the files that environments share. NVIDIA's libraries take 4 GB, and each Python of a release needs them.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from . import process
from .pip_config import PipConfig

# uv's variable for each of pip's settings.
_NETWORK = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "trusted-host": "UV_INSECURE_HOST",
    "timeout": "UV_HTTP_TIMEOUT",
}
_UVS_OWN_SOURCE = re.compile(r"UV_(.*INDEX|FIND_LINKS|TORCH_BACKEND|OVERRIDE)")


def make_environment(
    folder: Path,
    python: str,
    wanted: Sequence[str],
    excluded: Sequence[str],
    cache: Path,
    index_url: str | None,
    offline: bool,
) -> process.Result:
    """Install what is `wanted` with its dependencies, but for the `excluded` projects. Only wheels are taken."""
    config = PipConfig()
    env = {name: value for name, value in os.environ.items() if not _UVS_OWN_SOURCE.match(name)}
    env |= {"UV_NO_CONFIG": "1", "UV_SYSTEM_CERTS": "1", "UV_OFFLINE": str(int(offline))}
    env.setdefault("UV_CACHE_DIR", str(cache))
    settings = {variable: config.text(key) for key, variable in _NETWORK.items()}
    sources = config.sources(index_url)
    settings["UV_DEFAULT_INDEX"] = sources.main_index
    settings["UV_INDEX"] = " ".join(sources.extra_indexes)
    settings["UV_FIND_LINKS"] = ",".join(sources.find_links)
    flags = ["--only-binary=:all:", "--index-strategy=unsafe-best-match"]  # pip, too, takes the best of every index.
    if sources.no_index:
        flags.append("--no-index")
    env.update((variable, value) for variable, value in settings.items() if value)

    uv = [sys.executable, "-m", "uv", "--quiet"]
    made = process.run([*uv, "venv", "--allow-existing", "--python", python, folder], env=env)
    if not made.ok:
        return made
    exclusions = folder / "excluded.txt"
    exclusions.write_text("\n".join(excluded))
    return process.run([*uv, "pip", "install", "--python", folder, "--excludes", exclusions, *flags, *wanted], env=env)
