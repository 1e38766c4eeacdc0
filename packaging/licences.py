"""Gathers the licences of the conda packages whose code is in the wheel, and refuses one that is under the GPL."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

# Their headers or sources are compiled into swaflow's own libraries.
COMPILED_IN = ["cpp-httplib", "highfive", "inja", "libboost-headers", "nanobind", "nlohmann_json"]
# GCC's runtime libraries may be linked into a program under any licence.
GCC_RUNTIME = "GPL-3.0-only WITH GCC-exception-3.1"

INTRODUCTION = """\
# What this wheel bundles

swaflow is under the Apache License 2.0. The libraries below are conda-forge's builds, with their files and symbols
renamed, and without most of ICU's data. Each has its licence texts in the folder of its name, and its package names its
source in `info/recipe`. To use another build of one, change `tools/locks/` in swaflow's source and run `./run wheel`.

The models' terms are in `swaflow/share/swaflow/models/README.md`, and the face detectors' in
`swaflow/share/swaflow/detectors/`.

| package | version | build | licence |
|---|---|---|---|
"""


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    build: str
    licence: str
    files: frozenset[Path]
    # Where the package manager unpacked it.
    unpacked: Path

    def licence_files(self) -> dict[Path, Path]:
        """Each file, by its path below the package's folder of licences."""
        folders = [self.unpacked / "info/licenses", self.unpacked / "share/licenses"]
        return {file.relative_to(folder): file for folder in folders for file in folder.rglob("*") if file.is_file()}


def packages_in(environment: Path) -> list[Package]:
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    return [
        Package(
            record["name"],
            record["version"],
            record["build"],
            record.get("license") or "",
            frozenset(environment / file for file in record["files"]),
            Path(record["extracted_package_dir"]),
        )
        for record in records
    ]


def packages_of(libraries: Iterable[Path], environments: Sequence[Path]) -> list[Package]:
    """The packages that hold these libraries, and those that are compiled in."""
    environments = [environment.resolve() for environment in environments]
    packages = [package for environment in environments for package in packages_in(environment)]
    owners = {file: package for package in packages for file in package.files}
    bundled = {owners[library.resolve()] for library in libraries}
    return sorted(bundled | {package for package in packages if package.name in COMPILED_IN})


def refuse_gpl(packages: Iterable[Package]) -> None:
    for package in packages:
        terms = package.licence.replace(GCC_RUNTIME, "GCC runtime")
        if not terms or re.search(r"(?<!L)GPL", terms) or package.build.startswith("gpl"):
            raise SystemExit(
                f"The wheel may hold no GPL code, and would hold {package.name} {package.version} {package.build} "
                f"({package.licence or 'no licence stated'}). Choose another build in packaging/environment.yml."
            )


def write_licences(packages: Sequence[Package], folder: Path) -> None:
    for package in packages:
        files = package.licence_files()
        if not files:
            raise SystemExit(
                f"{package.unpacked} has no licence text for {package.name}. If the package cache has been cleaned, "
                "delete swaflow's environments and run this again."
            )
        for name, file in files.items():
            (folder / package.name / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / package.name / name)
    rows = [f"| {package.name} | {package.version} | {package.build} | {package.licence} |\n" for package in packages]
    (folder / "BUNDLED.md").write_text(INTRODUCTION + "".join(rows))
