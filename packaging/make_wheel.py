"""make_wheel.py STAGED OUT ENVIRONMENT...: turns an installation in STAGED/swaflow into a wheel, for ./run wheel."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomllib
from bundle import PLATFORM, bundle, find_dependencies, output
from icu_data import blank_unused_data
from licences import packages_of, refuse_gpl, write_licences
from pyproject_metadata import StandardMetadata

ROOT = Path(__file__).parents[1]
# Python 3.10 and 3.11 each have a module of their own, which they prefer to the one for the stable ABI of 3.12.
TAG = f"cp310-abi3-{PLATFORM}"
# What only a C++ project or a reader of the manual needs.
LEFT_OUT = ["include", "lib/cmake", "share/doc"]


def write_metadata(info: Path, version: str) -> None:
    """The licences must be there already."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pyproject["project"] |= {"version": version, "dynamic": []}
    metadata = StandardMetadata.from_pyproject(pyproject, ROOT)
    licences = info / "licenses"
    metadata.license_files = sorted(file.relative_to(licences) for file in licences.rglob("*") if file.is_file())
    (info / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: swaflow\nRoot-Is-Purelib: false\nTag: {TAG}\n")
    scripts = [f"{name} = {function}\n" for name, function in metadata.scripts.items()]
    (info / "entry_points.txt").write_text("[console_scripts]\n" + "".join(scripts))


def pack(staged: Path, out: Path) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    # An interrupted run leaves no part of a wheel under a wheel's name.
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as folder:
        output(sys.executable, "-m", "wheel", "pack", staged, "--dest-dir", folder)
        (wheel,) = Path(folder).iterdir()
        return wheel.replace(out / wheel.name)


def check_loading(program: Path) -> str:
    """Fails if a symbol is missing, or if loading calls a stub. Returns the program's version."""
    # The program loads its modules only when a job needs them.
    libraries = [library.name for library in program.parents[1].glob("lib/libswaflow_*.so")]
    environment = {"LD_BIND_NOW": "1", "LD_PRELOAD": " ".join(libraries)}
    done = subprocess.run([program, "--version"], env=environment, capture_output=True, text=True)
    # A library that cannot be preloaded only draws a message.
    if done.returncode != 0 or done.stderr:
        raise SystemExit(f"The wheel's program does not load its libraries: {done.stderr}")
    return done.stdout.split()[-1]


def main(staged: Path, out: Path, *environments: Path) -> None:
    package = staged / "swaflow"
    for folder in LEFT_OUT:
        shutil.rmtree(package / folder)
    shutil.copy(ROOT / "packaging/swaflow_command.py", staged)

    program = package / "bin/swaflow"
    own = [program, *package.rglob("*.so")]
    libraries, unused = find_dependencies(own, environments)
    packages = packages_of(libraries, environments)
    refuse_gpl(packages)
    bundle(own, libraries, unused, package / "lib")
    blank_unused_data(next(package.glob("lib/libicudata*")))

    version = check_loading(program)
    info = staged / f"swaflow-{version}.dist-info"
    write_licences(packages, info / "licenses")
    shutil.copy(ROOT / "LICENSE", info / "licenses")
    write_metadata(info, version)
    print(pack(staged, out))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
