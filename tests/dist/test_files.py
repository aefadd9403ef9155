"""What the release's files hold, and what their programs ask of the system."""

import base64
import csv
import hashlib
import re
import struct
import zipfile

from conftest import DIST, ROOT, TARGETS, VERSION, archive_of, on, sh, wheel_of

DECLARED = set(re.findall(r"(?m)^[a-z].*\b(trit_\w+)\(", (ROOT / "include/trit.h").read_text()))
SYSTEM_LIBRARIES = {
    "linux": r"(lib(c|dl|m|pthread|rt|util)|ld-linux-(x86-64|aarch64))\.so\.\d",
    "macos": r"/usr/lib/lib(System\.B|curl\.4|ncurses\.5\.4)\.dylib|@rpath/libtrit\..*",
    "windows": r"(?i)(api-ms-win-[\w-]+|(advapi|crypt|kernel|ole|secur|shell|user|ws2_)32|bcrypt|iphlpapi|ntdll)\.dll",
}


def imports(trit, file):
    if "windows" in trit.target:
        return set(re.findall(r"Symbol: (\w+)", sh("llvm-readobj", "--coff-imports", file).stdout))
    return symbols(trit, file, "--undefined-only")


def exports(trit, file):
    if "windows" in trit.target:
        return set(re.findall(r"Name: (\w+)", sh("llvm-readobj", "--coff-exports", file).stdout))
    return symbols(trit, file, "--defined-only")


def symbols(trit, file, which):
    table, name = ("-g", r"(?m)^_(\w+)") if "macos" in trit.target else ("-D", r"(?m)^(\w+)")
    return set(re.findall(name, sh("llvm-nm", table, which, "-j", file).stdout))


def test_the_checksums_cover_every_file():
    expected = {path.name for target in TARGETS for path in (archive_of(target), wheel_of(target))}
    expected |= {f"trit-{VERSION}-oci.tar", "install.sh", "install.ps1"}
    assert {path.name for path in DIST.iterdir()} == expected | {"SHA256SUMS"}
    assert set(re.findall(r"(.*): OK", sh("sha256sum", "-c", "SHA256SUMS", cwd=DIST).stdout)) == expected


def test_it_needs_only_the_systems_own_libraries(trit):
    for file in (trit.program, trit.library):
        needed = sh("llvm-readobj", "--needed-libs", file).stdout.split("[")[1].split("]")[0].split()
        allowed = SYSTEM_LIBRARIES[trit.target.split("-")[0]]
        assert needed and [name for name in needed if not re.fullmatch(allowed, name)] == []


@on("linux-x86_64", "linux-aarch64")
def test_it_names_no_glibc_after_2_28(trit):
    for file in (trit.program, trit.library):
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", sh("llvm-readobj", "-V", file).stdout))) <= 28


def test_memory_and_maths_come_from_the_system(trit):
    """zig has slower functions of its own, which round differently."""
    for file in (trit.program, trit.library):
        assert {"memset", "memcpy", "expf", "logf"} <= imports(trit, file)


def test_the_library_exports_its_header_and_nothing_else(trit):
    assert exports(trit, trit.library) - {"_mh_dylib_header", "__dso_handle"} == DECLARED


def test_it_holds_the_gpu_kernels(trit):
    spirv, fatbin = struct.pack("<I", 0x07230203), struct.pack("<IH", 0xBA55ED50, 1)
    for file in (trit.program, trit.library):
        data = file.read_bytes()
        assert data.count(spirv) >= len(list(ROOT.glob("src/compute/gpu/vulkan/shaders/*.comp"))) > 0
        assert data.count(fatbin) == ("macos" not in trit.target) * len(
            list(ROOT.glob("src/compute/gpu/cuda/kernels/*.cu"))
        )


def test_no_file_names_a_folder_of_this_machine(trit):
    cache = re.search(r"TRIT_CROSS_CACHE:\w+=(.*)", (ROOT / "build" / trit.target / "CMakeCache.txt").read_text())[1]
    for path in filter(lambda path: path.is_file(), trit.tree.rglob("*")):
        data = path.read_bytes()
        assert [folder for folder in (f"{ROOT}/", f"{cache}/") if folder.encode() in data] == [], path


def test_each_dependency_has_its_licence(trit):
    folder = trit.tree / "share/doc/trit/licences"
    pinned = set(re.findall(r"(?m)^([a-z]\S+) ", (ROOT / "scripts/cross/sources.txt").read_text())) - {"cmocka"}
    unused = {"linux": set(), "macos": {"ncurses", "openssl"}, "windows": {"libedit", "ncurses", "openssl"}}
    for package in pinned - unused[trit.target.split("-")[0]]:
        assert "copyright" in (folder / f"{package}.txt").read_text().lower()
        assert re.search(rf"(?m)^{package} \S+ [0-9a-f]{{64}}$", (folder / "README.txt").read_text())
    assert "LESSER GENERAL PUBLIC" in (folder / "LGPL-2.1").read_text()


@on("macos-arm64")
def test_it_starts_on_macos_13(trit):
    """A function that only a later macOS has would be imported weakly, and be a null pointer."""
    for file in (trit.program, trit.library):
        assert "minos 13.0" in sh("llvm-objdump", "--macho", "--private-headers", file).stdout
        assert re.findall(r"\(undefined\) weak.*", sh("llvm-nm", "-m", file).stdout) == []


@on("macos-arm64")
def test_its_signature_covers_every_page(trit):
    """Apple silicon kills a program whose pages differ from the hashes in its code directory."""
    for file in (trit.program, trit.library):
        data, headers = file.read_bytes(), sh("llvm-objdump", "--macho", "--private-headers", file).stdout
        start = int(re.search(r"LC_CODE_SIGNATURE\s+cmdsize 16\s+dataoff (\d+)", headers)[1])
        directory = data[start + struct.unpack_from(">I", data, start + 16)[0] :]
        magic, hashes, count, limit, size, kind, shift = struct.unpack_from(">I12xI8xIIBBxB", directory)
        assert (magic, limit, size, kind) == (0xFADE0C02, start, 32, 2)
        pages = (data[at : min(at + (1 << shift), limit)] for at in range(0, limit, 1 << shift))
        assert directory[hashes : hashes + 32 * count] == b"".join(hashlib.sha256(page).digest() for page in pages)


def test_the_wheel_holds_the_same_files_and_records_them(trit):
    with zipfile.ZipFile(wheel_of(trit.target)) as wheel:
        assert wheel.read(f"trit-{VERSION}.data/scripts/{trit.program.name}") == trit.program.read_bytes()
        assert wheel.read(f"trit/{trit.library.name}") == trit.library.read_bytes()
        assert f"trit-{VERSION}.dist-info/licenses/libexif.txt" in wheel.namelist()
        *rows, last = csv.reader(wheel.read(f"trit-{VERSION}.dist-info/RECORD").decode().splitlines())
        assert {row[0] for row in [*rows, last]} == set(wheel.namelist())
        for name, digest, _ in rows:
            assert base64.urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(wheel.read(name)).digest()
