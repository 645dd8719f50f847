"""Finds cross compilers and emulators, and says how to install those that are missing."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from fuze_edge.errors import FuzeError

DEBIAN_PACKAGES = {
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    "arm-linux-gnueabihf-gcc": "gcc-arm-linux-gnueabihf libc6-dev-armhf-cross",
    "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
    "cmake": "cmake make",
    "make": "make",
    "qemu-aarch64": "qemu-user",
    "qemu-arm": "qemu-user",
    "qemu-system-arm": "qemu-system-arm",
}


def install_line(*programs: str) -> str:
    packages = dict.fromkeys(
        package for program in programs for package in DEBIAN_PACKAGES[program].split()
    )
    return f"sudo apt-get install {' '.join(packages)}"


def missing(*programs: str) -> list[str]:
    return [program for program in programs if not shutil.which(program)]


def require(*programs: str) -> None:
    """Refuses, with one line that installs them all, unless every program is on the PATH."""
    if absent := missing(*programs):
        raise FuzeError(
            f"{' and '.join(absent)} {'is' if len(absent) == 1 else 'are'} not installed. "
            f"On Debian or Ubuntu: {install_line(*absent)}"
        )


def run_build_tool(command: Sequence[str | Path], folder: Path | None = None) -> str:
    """Returns what the tool printed, or refuses with the end of it."""
    result = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode:
        ending = "\n".join(result.stdout.splitlines()[-20:])
        raise FuzeError(f"{command[0]} failed:\n{ending}")
    return result.stdout
