"""The rules find what they should in a small made-up tree."""

import pytest

from layout import rules

pytestmark = pytest.mark.plain_build

LAYERS = ["app", "app/parts", "core", "core/include"]
GENERATED = {"made.h": "app/*.proto", "list.h": ""}
TREE = {
    "app/main.c": '#include <stdio.h>\n#include "app/main.h"\n#include "parts/part.h"\n',
    "app/main.h": '#include "made.h"\n',
    "app/made.proto": "",
    "app/parts/part.h": '#include "core/a.h"\n',
    "core/a.h": '#include "b.h"\n#include <public.h>\n',
    "core/b.h": '#include "a.h"\n#include "list.h"\n',  # This cycle stays in one folder.
    "core/include/public.h": "",
    "notes/README.md": '#include "app/main.h"\n',
}


@pytest.fixture
def complaints(tmp_path):
    """Gives the cycles and the upward includes of the tree with some files added or replaced."""

    def check(changes, layers=LAYERS):
        files = TREE | changes
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        graph = rules.include_graph(tmp_path, files.keys(), GENERATED)
        return rules.cycles_across_folders(graph), rules.upward_includes(graph, layers)

    return check


def test_a_sound_tree(complaints):
    assert complaints({}) == ([], [])


@pytest.mark.parametrize(
    ("line", "included"),
    [
        ('#include "app/main.h"', "app/main.h"),
        ('#  include "../app/main.h"', "app/main.h"),
        ("#include <app/main.h>", "app/main.h"),
        ('#include "made.h"', "app/made.proto"),
    ],
)
def test_an_upward_include(complaints, line, included):
    upward = [f"core/c.inc includes {included}, which lies above it"]
    assert complaints({"core/c.inc": line}) == ([], upward)


def test_a_cycle_through_three_folders(complaints):
    cycles, _ = complaints({"core/include/public.h": '#include "app/parts/part.h"'})
    assert sorted(cycles) == [
        "app/parts/part.h includes core/a.h, which leads back to it",
        "core/a.h includes core/include/public.h, which leads back to it",
        "core/include/public.h includes app/parts/part.h, which leads back to it",
    ]


def test_the_table_must_list_exactly_the_folders_of_c_files(complaints):
    assert complaints({"core/new/x.c": ""})[1] == ["core/new is not in the table"]
    assert complaints({}, [*LAYERS, "notes"])[1] == ["notes has no C files"]


def test_an_include_that_cannot_be_followed(complaints):
    with pytest.raises(AssertionError, match=r"core/c\.c includes tests/x\.h"):
        complaints({"core/c.c": '#include "tests/x.h"'})


def test_forty_files_are_the_most():
    paths = [f"a/{number}.py" for number in range(40)] + ["a/b/in-a-subfolder.c"]
    assert rules.crowded_folders(paths) == []
    assert rules.crowded_folders([*paths, "a/one-more"]) == ["a has 41 files"]
