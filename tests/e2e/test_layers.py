"""The source's dependencies run one way."""
import re

import pytest

from conftest import ROOT

# What each folder of the library may include, besides itself, the public headers and schema/.
BELOW = {"os": [], "heap": ["os"], "telemetry": ["os"], "collect": ["os", "heap", "telemetry"],
         "interpose": ["os", "heap", "telemetry", "collect"],
         "libgc": ["os", "heap", "telemetry", "collect"], "include": []}
AGENT = ["schema", "bpf", "agent"]
TOOLS = {"schema": [], "bpf": ["schema"], "agent/common": [], "agent": AGENT, "ui/export": AGENT,
         "ui/report": [*AGENT, "ui/export"], "ui/top": [*AGENT, "ui/export", "ui/report"],
         "ui/cli": [*AGENT, "ui/export", "ui/report"]}


def places(folder, pattern):
    """Each match in the folder's C files, with the file's name."""
    files = sorted((ROOT / folder).rglob("*.[ch]"))
    assert files
    return [(str(file.relative_to(ROOT)), found) for file in files
            for found in re.findall(pattern, file.read_text(), re.MULTILINE)]


def includes_outside(folder, allowed):
    return [(file, header) for file, header in places(folder, r'^#include "(.*/.*)"')
            if not header.startswith(tuple(allowed))]


def test_every_folder_of_the_library_has_its_place():
    assert {path.name for path in (ROOT / "libisogc").iterdir() if path.is_dir()} == set(BELOW)


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_includes_only_those_below_it(layer):
    allowed = ["schema/", *(f"libisogc/{name}/" for name in [layer, *BELOW[layer]])]
    assert includes_outside(f"libisogc/{layer}", allowed) == []


@pytest.mark.parametrize("layer", ["heap", "telemetry", "collect", "libgc"])
def test_the_kernel_and_the_processor_are_reached_through_os(layer):
    assert places(f"libisogc/{layer}", r"\b(?:sys|\w*syscall|mmap|madvise|ioctl|_mm_\w+)\(") == []


@pytest.mark.parametrize("folder", TOOLS)
def test_the_tools_build_on_each_other_one_way_and_share_only_the_schema(folder):
    assert includes_outside(folder, [f"{name}/" for name in [folder, *TOOLS[folder]]]) == []


def test_only_the_table_defines_events():
    for folder in "libisogc", "agent", "bpf", "ui":
        assert places(folder, r"^struct \w+_event \{|^#define EVENTS\b") == []
