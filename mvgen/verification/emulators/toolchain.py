"""Finds a cross-compiler, compiles with it, and links single functions."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from mvgen.errors import InputError, ToolchainError, option
from mvgen.files import shipped_folder
from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import ChipFailure
from mvgen.verification.emulators.machine import Image

RUNTIME = shipped_folder("runtime_c") / "device"
INSTALL_EXTRA = 'pip install "mvgen[device]"'

_COMPILE = ("-O2", "-ffunction-sections", "-fdata-sections")
# Undoes what `zig cc` adds to Clang's defaults, and supplies the headers that it lacks.
_ZIG_COMPILE = ("-g0", "-fomit-frame-pointer", "-fno-unwind-tables", f"-I{RUNTIME / 'include'}")


@dataclass(frozen=True)
class Toolchain:
    chip: Chip
    description: str
    command: tuple[str, ...]
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()

    def build(
        self, sources: Sequence[Path], symbols: Sequence[str], flags: Sequence[str] = ()
    ) -> dict[str, Image]:
        """An image of each symbol alone."""
        unique = list(dict.fromkeys(symbols))
        options = (*_COMPILE, *self.compile_flags, *flags, "-c")
        with tempfile.TemporaryDirectory(prefix="mvgen-") as folder, ThreadPoolExecutor(4) as pool:
            objects = [Path(folder, f"{i}.o") for i in range(len(sources))]
            for source, target in zip(map(Path, sources), objects, strict=True):
                complaint = f"{source.name} does not compile"
                self._run(complaint, *options, source.absolute(), "-o", target)
            targets = [Path(folder, f"{i}.elf") for i in range(len(unique))]
            images = pool.map(partial(self._link, objects), unique, targets)
            return dict(zip(unique, images, strict=True))

    def _link(self, objects: Sequence[Path], symbol: str, target: Path) -> Image:
        """Keep only what the symbol needs. It is the entry point."""
        root = f'EXTERN({symbol})\nASSERT(DEFINED({symbol}), "{symbol} is not defined")\n'
        script = target.with_suffix(".ld")
        layout = (RUNTIME / self.chip.family.linker_script).read_text()
        script.write_text(f"{root}ram_start = {self.chip.ram_start};\n{layout}")
        options = ("-T", str(script), f"-Wl,-e,{symbol}", "-Wl,--gc-sections", *self.link_flags)
        self._run(f"{symbol} does not link", *objects, *options, "-o", target)
        return Image.read(target)

    def _run(self, complaint: str, *arguments: str | Path) -> None:
        done = _capture(*self.command, *arguments)
        if done.returncode:
            first_lines = "\n".join(done.stderr.splitlines()[:20])
            raise ChipFailure(f"{complaint} for the {self.chip.name}:\n{first_lines}")


def find_toolchain(chip: Chip, wanted: str | None) -> Toolchain:
    """The one that is wanted; by default GNU's if it is complete, else ziglang's."""
    if wanted not in ("gnu", "zig", None):
        raise InputError(f"{option('toolchain')} must be 'gnu' or 'zig', not {wanted!r}")
    if wanted == "zig" and chip.zig_flags is None:
        raise InputError(f"only the 'gnu' toolchain builds for the {chip.name}")
    remedies = []
    if wanted != "zig":
        gcc = shutil.which(chip.family.gcc)
        if gcc and (gnu := _complete_gnu(chip, gcc)):
            return gnu
        packages = chip.family.debian_packages
        remedies.append(f"install {chip.family.gcc} with its C library (apt install {packages})")
    if wanted != "gnu" and chip.zig_flags:
        if find_spec("ziglang"):
            return _zig(chip, chip.zig_flags)
        remedies.append(INSTALL_EXTRA)
    raise ToolchainError(f"no C compiler for the {chip.name}: {', or '.join(remedies)}")


@cache
def _complete_gnu(chip: Chip, gcc: str) -> Toolchain | None:
    """Distributions ship the C library apart from the compiler, so try one that needs it."""
    description = f"{chip.family.gcc} {_capture(gcc, '-dumpversion').stdout.strip()}"
    gnu = Toolchain(chip, description, (gcc, *chip.gnu_flags.split()), (), ("-nostartfiles", "-lm"))
    try:
        gnu.build([RUNTIME / "probe.c"], ["probe"])
    except ChipFailure:
        return None
    return gnu


@cache
def _zig(chip: Chip, flags: str) -> Toolchain:
    zig = (sys.executable, "-P", "-m", "ziglang")
    description = f"zig cc {_capture(*zig, 'version').stdout.strip()}"
    return Toolchain(chip, description, (*zig, "cc", *flags.split(), "-O2"), _ZIG_COMPILE)


def _capture(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")
