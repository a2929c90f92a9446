"""Boots C as whole firmware in QEMU: a witness that shares no harness with `run_on_chip`."""

import subprocess
import tempfile
from pathlib import Path

from tests.support import tool

BOARD = Path(__file__).parent / "mps2"
FAULT_EXIT_CODE = 139


def boot_in_qemu(sources, flags=()):
    """The exit code and output of the sources' `main`, on the Cortex-M3 of an mps2-an385."""
    gcc, qemu = tool("arm-none-eabi-gcc"), tool("qemu-system-arm")
    with tempfile.TemporaryDirectory() as folder:
        firmware = Path(folder, "firmware.elf")
        build = [gcc, "-mcpu=cortex-m3", "-mthumb", "-O2", *flags, BOARD / "startup.c", *sources]
        build += ["--specs=rdimon.specs", "-nostartfiles", "-T", BOARD / "memory.ld"]
        subprocess.run([*build, "-Wl,--gc-sections", "-lm", "-o", firmware], check=True)
        boot = [qemu, "-M", "mps2-an385", "-nodefaults", "-nic", "none", "-display", "none"]
        boot += ["-semihosting-config", "enable=on,target=native", "-kernel", firmware]
        done = subprocess.run(
            boot, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, cwd=folder
        )
    return done.returncode, done.stdout
