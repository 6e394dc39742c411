"""What results are called, where several images have one name."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from mrfseg.image.names import absolute, stem
from mrfseg.study.results import checksum, contents, read_record
from mrfseg.study.store import InTheWay

DEPTH = 6  # folders by which copies of one image are told apart, once a study has moved


def names(
    images: Sequence[Path], folders: Sequence[Path], ending: str = "_report.json"
) -> list[str]:
    """Return each image's name: that of its result if it has one, or else one that is free.

    A new name is the stem, with what sets the image apart from namesakes in its output folder.
    """
    paths = [Path(os.path.abspath(image)) for image in images]  # noqa: PTH100 (links as typed)
    namesakes = defaultdict(list)
    for path, folder in zip(paths, folders, strict=True):
        namesakes[folder, stem(path)].append(path)
    listings = {folder: _listing(folder, ending) for folder in set(folders)}
    found: dict[Path, str] = {}
    for (folder, base), group in namesakes.items():
        fresh = _set_apart(group)
        others = {name for path in group for name in listings[folder][_long_name(path)]}
        others |= listings[folder][base]
        if others - set(fresh.values()) or len(group) > 1:
            fresh = _as_before(fresh, {name: folder / f"{name}{ending}" for name in sorted(others)})
        found |= fresh
    return [found[path] for path in paths]


def _listing(folder: Path, ending: str) -> defaultdict[str, set[str]]:
    """Return the names of a folder's results, by each stem that they could have been made from."""
    listing = defaultdict(set)
    with suppress(OSError):  # it is absent, or writing will say what is wrong
        for name in (
            p.name.removesuffix(ending) for p in folder.iterdir() if p.name.endswith(ending)
        ):
            words = name.split("_")
            for start in range(len(words)):
                listing["_".join(words[start:])].add(name)
    return listing


def _as_before(fresh: dict[Path, str], files: dict[str, Path]) -> dict[Path, str]:
    """Give images the names of their results: found by path, else by content and nearest path."""
    stems, results = {stem(path) for path in fresh}, {}
    for name, file in files.items():
        with suppress(InTheWay):
            if (record := read_record(file)) and stem(record["inputs"]["image"]) in stems:
                results[name] = (Path(record["inputs"]["image"]), record.get("source"))
    source = cache(lambda path: checksum(contents(path)))
    kept: dict[Path, str] = {}

    def match(key: Callable[[Path, Callable[[], str | None]], Hashable]) -> None:
        known = defaultdict(list)
        for name, (image, content) in results.items():
            known[key(image, partial(str, content))].append(name)
        for path in (path for path in fresh if path not in kept and results):
            if candidates := known[key(absolute(path), partial(source, path))]:
                kept[path] = fresh[path] if fresh[path] in candidates else candidates[0]
                candidates.remove(kept[path])
                del results[kept[path]]

    match(lambda image, _: image)
    for depth in range(DEPTH, 0, -1):
        match(partial(lambda depth, image, content: (image.parts[-depth:], content()), depth))
    taken = set(kept.values())
    for path in (path for path in fresh if path not in kept):
        name, parents = fresh[path], list(path.parent.parts[1:])
        while name in taken and parents:
            name = f"{parents.pop()}_{name}"
        kept[path] = name
        taken.add(name)
    return kept


def _long_name(path: Path) -> str:
    return path.name.replace(".", "_")


def _set_apart(group: list[Path]) -> dict[Path, str]:
    """Prefix the folders that differ, and within one folder append the extension."""
    start = len(Path(os.path.commonpath([path.parent for path in group])).parts)
    branches = [path.parent.parts[start:] for path in group]
    common = set.intersection(*(set(enumerate(branch)) for branch in branches))
    crowded = Counter(path.parent for path in group)
    return {
        path: "_".join(
            [
                *(part for level, part in enumerate(branch) if (level, part) not in common),
                _long_name(path) if crowded[path.parent] > 1 else stem(path),
            ]
        )
        for path, branch in zip(group, branches, strict=True)
    }
