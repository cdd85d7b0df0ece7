"""docs/c-api.md, followed outside the checkout against an installed tree that has been moved."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from python.support import cmake_setting

MANUAL = (ROOT / "docs/c-api.md").read_text()


def samples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)


PKG_CONFIG, WITH_RPATH, WITHOUT_RPATH, CMAKE = samples("sh")


class Outside:
    """A folder with first.c, and a shell in it that knows the prefix."""

    def __init__(self, scratch, socket):
        self.folder, self.prefix = scratch / "work", scratch / "moved"
        install = ["cmake", "--install", BUILD, "--prefix", scratch / "prefix"]
        subprocess.run(install, check=True, capture_output=True)
        (scratch / "prefix").rename(self.prefix)
        self.libraries = self.prefix / cmake_setting("CMAKE_INSTALL_LIBDIR")
        self.folder.mkdir()
        shutil.copy(ROOT / "client/examples/first.c", self.folder)
        sanitizers = cmake_setting("GRED_SANITIZE")
        self.environment = os.environ | {
            "GPUREDUCE_SOCKET": socket,
            "PKG_CONFIG_PATH": str(self.libraries / "pkgconfig"),
            "PREFIX": str(self.prefix),
            "CC": cmake_setting("CMAKE_C_COMPILER"),
            "CFLAGS": f"-Wall -Wextra -Werror {sanitizers and f'-fsanitize={sanitizers}'}",
            "LIBRARIES": str(self.libraries),
        }

    def shell(self, script):
        done = subprocess.run(
            ["bash", "-ec", f'cc() {{ command "$CC" $CFLAGS "$@"; }}\n{script}'],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def check_programs(self, shared, static):
        assert self.shell(f"{shared}; {static}") == "6 15\n" * 2
        assert "libgpureduce.so.0" in self.shell(f"objdump -p {shared.split()[-1]}")
        assert "libgpureduce" not in self.shell(f"objdump -p {static}")


@pytest.fixture(scope="module")
def outside(tmp_path_factory, daemon):
    return Outside(tmp_path_factory.mktemp("outside"), daemon.socket)


def test_pkg_config(outside):
    outside.shell(PKG_CONFIG)
    outside.check_programs("LD_LIBRARY_PATH=$LIBRARIES ./shared", "./static")
    proto = Path(outside.shell("pkg-config --variable=proto gpureduce").strip())
    assert proto.is_relative_to(outside.prefix) and "package gred;" in proto.read_text()


def test_a_private_prefix(outside):
    script = (WITH_RPATH + WITHOUT_RPATH).replace("$PREFIX/lib", "$LIBRARIES")
    assert outside.shell(f"unset PKG_CONFIG_PATH\n{script}") == "6 15\n" * 2


def test_find_package(outside):
    (outside.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(outside C)\n"
        + "".join(samples("cmake"))
        + "configure_file(${gpureduce_PROTO} found.proto COPYONLY)\n"
    )
    outside.shell(f"export CMAKE_GENERATOR=Ninja\n{CMAKE}")
    outside.check_programs("built/shared", "built/static")


def test_the_archive_defines_only_what_the_shared_library_exports(outside):
    names = "--defined-only --format=just-symbols --without-symbol-versions"
    archived = outside.shell(f"nm --extern-only {names} $LIBRARIES/libgpureduce.a").split()
    exported = outside.shell(f"nm --dynamic {names} $LIBRARIES/libgpureduce.so").split()
    assert set(archived) == {name for name in exported if name.startswith("gred_")} != set()


def test_the_samples(outside):
    """Each is a block that has a client. A comment after a printf() says what it prints."""
    blocks = "".join(f"{{\n{sample}}}\n" for sample in samples("c"))
    (outside.folder / "samples.c").write_text(
        "#include <gpureduce.h>\n#include <math.h>\n#include <poll.h>\n#include <stdio.h>\n"
        "int main(void) { gred_client *client; gred_connect(NULL, &client);\n"
        f"{blocks} gred_disconnect(client); }}\n"
    )
    printed = outside.shell(
        "cc samples.c $(pkg-config --cflags --libs gpureduce); LD_LIBRARY_PATH=$LIBRARIES ./a.out"
    )
    promised = re.findall(r"printf.*; /\* (.*) \*/", blocks)
    assert printed.splitlines() == promised and len(promised) == len(samples("c"))


def test_the_reference_has_every_function_with_its_true_prototype(outside):
    """The compiler refuses a prototype that disagrees with the header, or that it does not have."""
    prototypes = re.findall(r"`(\w[\w *]*[ *](gred_\w+)\(.*?\))`", MANUAL)
    (outside.folder / "prototypes.c").write_text(
        "#include <gpureduce.h>\n"
        + "".join(f"extern char has_{name}[sizeof &{name}];\n" for _, name in prototypes)
        + "".join(f"{prototype};\n" for prototype, _ in prototypes)
    )
    outside.shell("cc -fsyntax-only $(pkg-config --cflags gpureduce) prototypes.c")
    exported = re.findall(r"gred_\w+", outside.shell("nm -D --defined-only $LIBRARIES/*.so"))
    assert exported and set(exported) - {name for _, name in prototypes} == set()


def test_the_reference_has_every_status_that_the_library_names(outside):
    (outside.folder / "statuses.c").write_text(
        "#include <gpureduce.h>\n#include <stdio.h>\n"
        "int main(void) { for (int i = 1; gred_status_name(i); i++) puts(gred_status_name(i)); }\n"
    )
    names = outside.shell(
        "cc statuses.c $(pkg-config --cflags --libs gpureduce); LD_LIBRARY_PATH=$LIBRARIES ./a.out"
    ).split()
    table = MANUAL.partition("| `GRED_ERR_` |")[2].partition("\n\n")[0]
    assert len(names) >= 20
    assert [name for name in names if f"`{name.upper().replace('-', '_')}`" not in table] == []
