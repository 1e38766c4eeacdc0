"""Copies the shared libraries that the wheel needs into it, under names that no other copy in a process has.

auditwheel does not do this job. It never bundles libstdc++, of which conda-forge's libraries need a newer one than
manylinux promises. It also renames only files, and symbols would still bind to the libraries that PyTorch loads
globally: importing OpenCV would then change the settings of PyTorch's OpenMP.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

GLIBC = (2, 28)
PLATFORM = f"manylinux_{GLIBC[0]}_{GLIBC[1]}_x86_64"
# What every such system has. libgcc_s is also the one unwinder that a process may have.
SYSTEM = {"ld-linux-x86-64", "libc", "libdl", "libgcc_s", "libm", "libpthread", "libresolv", "librt", "libutil"}
NEWEST_VERSIONS = {"GLIBC": GLIBC, "GCC": (7, 0, 0)}
# What the bundled libraries link for work that swaflow never asks of them, as patterns over the libraries' names.
# OpenEXR and libvpx cannot be among them: OpenCV and FFmpeg call those when they list their codecs.
UNUSED = [
    # OpenCV: another back end for networks, calibrating cameras, large matrices, writing AVIF, and its own reader of
    # JPEG XL. BLAS uses Fortran's runtime only to report a bad argument.
    *["libopenvino", "libopencv_calib3d", "liblapack", "librav1e", "libSvtAv1Enc", "libjxl_threads"],
    *["libgfortran", "libquadmath"],
    # FFmpeg: sound, SVG, GPUs, and a second H.264 decoder. swaflow's list of decoders keeps any file from these.
    *["libmp3lame", "libopus", "libvorbis*", "librsvg-2", "libcairo", "libglib-2.0", "libgobject-2.0"],
    *["libva", "libva-*", "libvpl", "libdrm", "libX11", "libshaderc", "libopenh264"],
    # Arrow: its own file systems, ORC, and tracing.
    *["libazure-*", "libgoogle_cloud_*", "libaws-cpp-sdk-identity-management", "liborc", "libopentelemetry_*"],
]
STUB = """#include <stdio.h>
#include <stdlib.h>
static void fail(void) {{
  fputs("swaflow: its wheel holds only a stub of {name}, but has called it. This is a bug.\\n", stderr);
  abort();
}}
"""
# Highway, which libjxl uses, takes two functions from libgcc_s. One is newer than such a system's, and only serves to
# print a float16 for debugging.
HIGHWAY_RUNTIME = """int __popcountdi2(unsigned long bits) { return bits ? 1 + __popcountdi2(bits & (bits - 1)) : 0; }
void __extendhfdf2(void) __attribute__((alias("fail")));
"""
HIGHWAY_VERSIONS = "GCC_3.4 { __popcountdi2; }; GCC_12.0.0 { __extendhfdf2; };"


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def toolchain(name: str, *arguments: str | Path) -> str:
    return output(f"x86_64-conda-linux-gnu-{name}", *arguments)


def stem(library: str) -> str:
    return library.partition(".so")[0]


def private_name(library: str) -> str:
    return library.replace(".so", "-swaflow.so", 1)


def needed(binary: Path) -> list[str]:
    """The libraries that it links, less the system's."""
    return [name for name in output("patchelf", "--print-needed", binary).split() if stem(name) not in SYSTEM]


def symbols(binary: Path, *options: str) -> set[str]:
    lines = toolchain("nm", "--dynamic", "--without-symbol-versions", "--portability", *options, binary).splitlines()
    # Absolute symbols are the names of versions, and the linker gives every library its own _init and _fini.
    return {name for name, kind, *_ in map(str.split, lines) if kind != "A"} - {"_init", "_fini"}


def find_library(name: str, environments: Sequence[Path]) -> Path:
    for environment in environments:
        if (environment / "lib" / name).exists():
            return environment / "lib" / name
    raise SystemExit(f"The wheel needs {name}, which none of the environments has.")


def find_dependencies(own: Sequence[Path], environments: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The libraries to bundle, and the unused ones that those link. Each is from the first environment that has it."""
    found: dict[str, Path] = {}
    unused: set[Path] = set()
    own_names = {binary.name for binary in own}
    pending = list(own)
    while pending:
        binary = pending.pop()
        for name in set(needed(binary)) - own_names - set(found):
            library = find_library(name, environments)
            if not any(fnmatchcase(stem(name), pattern) for pattern in UNUSED):
                found[name] = library
                pending.append(library)
            elif binary in own:
                raise SystemExit(f"{binary.name} links {name}, so the wheel can no longer leave it out.")
            else:
                unused.add(library)
    return sorted(found.values()), sorted(unused)


def check_system_versions(binary: Path) -> None:
    needs = re.findall(r"required from (\S+):\n((?: {4}.*\n)+)", toolchain("objdump", "-p", binary))
    of_system = "".join(versions for library, versions in needs if stem(library) in SYSTEM)
    for family, version in re.findall(r"\b(GLIBC|GCC)_([\d.]+)$", of_system, re.MULTILINE):
        if tuple(map(int, version.split("."))) > NEWEST_VERSIONS[family]:
            raise SystemExit(f"{binary.name} needs {family} {version}, which {PLATFORM} does not promise.")


def copy_library(library: Path, folder: Path) -> Path:
    # OpenSSL, HDF5 and others would load settings and plugins from the environment's path on the user's machine.
    environment = os.fsencode(library.parents[1])
    nowhere = os.fsencode(os.devnull).ljust(len(environment), b"/")
    copy = folder / private_name(library.name)
    copy.write_bytes(library.read_bytes().replace(environment, nowhere))
    toolchain("strip", copy)
    return copy


def compile_stub(stub: Path, definitions: str, version_script: str) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        source, script = Path(scratch, "stub.c"), Path(scratch, "versions")
        source.write_text(STUB.format(name=stub.name) + definitions)
        script.write_text(version_script)
        toolchain("gcc", "-shared", "-fPIC", "-s", f"-Wl,--version-script={script}", source, "-o", stub)
    return stub


def make_stub(library: Path, wanted: set[str], folder: Path) -> Path:
    """A library with those of its symbols that are wanted, each of which aborts."""
    aliases: list[str] = []
    versions: dict[str, list[str]] = {}
    for line in toolchain("nm", "--dynamic", "--defined-only", "--portability", library).splitlines():
        name, _, version = line.split()[0].partition("@@")
        if name in wanted:
            aliases.append(f'void {name}(void) __attribute__((alias("fail")));\n')
            versions.setdefault(version, []).append(name)
    nodes = [f"{version} {{ {'; '.join(names)}; }};\n" for version, names in versions.items() if version]
    return compile_stub(folder / private_name(library.name), "".join(aliases), "".join(nodes) or "{ *; };")


def replace_highway_runtime(highway: Path) -> None:
    runtime = compile_stub(highway.with_name(private_name("libhwy_runtime.so")), HIGHWAY_RUNTIME, HIGHWAY_VERSIONS)
    # The compiler has put its own environment there.
    output("patchelf", "--set-rpath", "$ORIGIN", runtime)
    output("patchelf", "--replace-needed", "libgcc_s.so.1", runtime.name, highway)


def relink(binary: Path, folder: Path, libraries: set[str], private_symbols: set[str]) -> None:
    changes = ["--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"]
    for name in libraries.intersection(needed(binary)):
        changes += ["--replace-needed", name, private_name(name)]
    output("patchelf", *changes, binary)
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} {name}.swaflow\n" for name in symbols(binary) & private_symbols)
        renames.flush()
        output("patchelf", "--rename-dynamic-symbols", renames.name, binary)


def bundle(own: Sequence[Path], libraries: Sequence[Path], unused: Sequence[Path], folder: Path) -> None:
    """Puts `libraries` and stubs of the `unused` in `folder`, and makes them and the `own` binaries use those alone."""
    copies = [copy_library(library, folder) for library in libraries]
    defined = {name for copy in copies for name in symbols(copy, "--defined-only")}
    wanted = {name for copy in copies for name in symbols(copy, "--undefined-only")} - defined
    stubs = [make_stub(library, wanted, folder) for library in unused]
    copies += stubs
    for copy in copies:
        output("patchelf", "--set-soname", copy.name, copy)
    replace_highway_runtime(next(folder.glob("libhwy-*")))
    names = {library.name for library in [*libraries, *unused]}
    private_symbols = defined | {name for stub in stubs for name in symbols(stub, "--defined-only")}
    for binary in [*own, *copies]:
        check_system_versions(binary)
        relink(binary, folder, names, private_symbols)
