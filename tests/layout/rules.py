"""The rules for the product's folders. Each function returns a list of complaints."""

import fnmatch
import posixpath
import re
from collections import Counter

MOST_FILES = 40
C_SUFFIXES = ".c", ".h", ".inc", ".hpp"


def folder_of(path):
    return posixpath.dirname(path) or "."


def crowded_folders(paths):
    counts = Counter(map(folder_of, paths))
    return [f"{folder} has {count} files" for folder, count in counts.items() if count > MOST_FILES]


def include_graph(root, paths, generated):
    """Maps each C file to the files of the product that it includes.

    `generated` maps each header that the build writes to a pattern of the files it stands for.
    """
    public = sorted({path.partition("/include/")[0] for path in paths if "/include/" in path})
    graph = {}
    for path in paths:
        if not path.endswith(C_SUFFIXES):
            continue
        graph[path] = []
        places = [folder_of(path), ".", *(f"{folder}/include" for folder in public)]
        text = (root / path).read_text()
        for quote, name in re.findall(r'^\s*#\s*include\s*(["<])(.*?)[">]', text, re.M):
            candidates = (posixpath.normpath(f"{place}/{name}") for place in places)
            if found := next((each for each in candidates if each in paths), None):
                graph[path].append(found)
            elif name in generated:
                graph[path] += fnmatch.filter(paths, generated[name])
            else:
                assert quote == "<", f"{path} includes {name}, which is not in the product"
    return graph


def reachable_from(graph, start):
    seen, pending = set(), [start]
    while pending:
        fresh = set(graph.get(pending.pop(), [])) - seen
        seen |= fresh
        pending += fresh
    return seen


def cycles_across_folders(graph):
    return [
        f"{path} includes {other}, which leads back to it"
        for path, included in graph.items()
        for other in included
        if folder_of(other) != folder_of(path) and path in reachable_from(graph, other)
    ]


def upward_includes(graph, layers):
    """`layers` lists the folders from the top down. A file may include from later ones."""
    present = {folder_of(path) for path in graph}
    complaints = [f"{folder} is not in the table" for folder in sorted(present - set(layers))]
    complaints += [f"{folder} has no C files" for folder in layers if folder not in present]
    return complaints or [
        f"{path} includes {other}, which lies above it"
        for path, included in graph.items()
        for other in included
        if layers.index(folder_of(other)) < layers.index(folder_of(path))
    ]
