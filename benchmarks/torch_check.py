"""What running torch.compile adds to `verify` and `doctor`. The argument is a Python that has torch and its Triton."""

import subprocess
import sys
import time


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tritonpack", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    python = sys.argv[1]
    version = subprocess.check_output([python, "-c", "import triton; print(triton.__version__)"], text=True).strip()
    verify = ["verify", f"triton=={version}", "--interpreter", python]
    doctor = ["doctor", "--interpreter", python, "--machine", "H100:580"]
    pairs = {
        "verify, one GPU": ([*verify, "--check", "full"], [*verify, "--check", "torch", "--require-gpu", "H100"]),
        "verify, two GPUs": ([*verify, "--check", "full"], [*verify, "--check", "torch"]),
        "doctor": (doctor, [*doctor, "--check", "torch"]),
    }
    for title, commands in pairs.items():
        without, with_torch = (seconds(*command) for command in commands)
        print(f"| {title} | {without:.1f} | {with_torch:.1f} | {with_torch / without:.1f} |", flush=True)


if __name__ == "__main__":
    main()
