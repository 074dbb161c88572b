"""Rewrites the marked parts of docs/performance.md, and its chart.

The page is the only store of results. It is for users, so it has the figures but not the targets, which only the
benchmark's own output shows.
"""

import os
import platform
import re
import subprocess
import zlib
from pathlib import Path

import chart
from inputs import CACHE, ROOT, ratarmount, torch_python
from lines import Line

PAGE = ROOT / "docs/performance.md"
HEADER = "Row", "Work", "ckptfs", "Against", "Theirs", "Ratio"


def _block(name):
    return re.compile(rf"(?<=<!-- begin {name} -->\n).*?(?=<!-- end {name} -->)", re.DOTALL)


def _parse(table):
    results = {}
    for text in table.splitlines()[2:]:
        row, *cells = (cell.strip() for cell in text.split("|")[1:-1])
        results.setdefault(row, []).append(Line(*cells))
    return results


def _without_repeats(lines):
    """Drops a line that is there only to hold another line's figure against a target."""
    compared = {(line.work, line.ckptfs) for line in lines if line.against}
    return [line for line in lines if line.against or (line.work, line.ckptfs) not in compared]


def _format(results):
    body = (
        (row, line.work, line.ckptfs, line.against, line.theirs, line.ratio)
        for row, lines in results.items()
        for line in _without_repeats(lines)
    )
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (HEADER, ["---"] * len(HEADER), *body))


def _machine():
    def output(*command):
        return subprocess.check_output(command, text=True).splitlines()[0]

    def version(python, package):
        return output(python, "-c", f"import importlib.metadata as m; print('{package}', m.version('{package}'))")

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release().split('-')[0]}, "
        f"{output('findmnt', '--noheadings', '--output=FSTYPE', '--target', CACHE)}; "
        f"libfuse {output('fusermount3', '--version').split()[-1]}, zlib {zlib.ZLIB_RUNTIME_VERSION}, "
        f"{version(torch_python(), 'torch')}, {version(ratarmount().with_name('python'), 'ratarmount')}.\n"
    )


def write(groups, measured):
    """Replaces the lines of the rows in `measured` and keeps the others. `groups` is {group: its rows' names}."""
    text, tables = PAGE.read_text(), {}
    for group, rows in groups.items():
        known = {**_parse(_block(group).search(text)[0]), **measured}
        tables[group] = {row: known[row] for row in rows if row in known}
        text = _block(group).sub(_format(tables[group]), text)
    PAGE.write_text(_block("machine").sub(_machine(), text))
    charted = [line for group in ("targets", "derived", "peers") for lines in tables[group].values() for line in lines]
    PAGE.with_suffix(".svg").write_text(
        chart.draw([line for line in charted if line.ratio.endswith(("speed", "time"))])
    )
