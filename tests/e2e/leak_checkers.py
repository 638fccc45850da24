"""Runs Valgrind and isogc on one command, and keys what each found by the allocating line."""
import json
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from synthetic import isogc

VALGRIND = ["valgrind", "--leak-check=full", "--show-leak-kinds=all", "--undef-value-errors=no",
            "--read-inline-info=yes", "--num-callers=30"]


def valgrind_losses(command, source):
    """Bytes definitely and indirectly lost, by the innermost line in `source`."""
    xml = subprocess.run([*VALGRIND, "--xml=yes", "--xml-fd=2", *command], check=True,
                         capture_output=True).stderr
    losses = {"Leak_DefinitelyLost": Counter(), "Leak_IndirectlyLost": Counter()}
    for error in ElementTree.fromstring(xml).iter("error"):
        if error.findtext("kind") in losses:
            line = next(int(frame.findtext("line")) for frame in error.iter("frame")
                        if frame.findtext("file") == source.name)
            # A definite loss's byte count includes what it alone pointed to; its text has both.
            text = error.findtext("xwhat/text").replace(",", "")
            own = text.split("(")[1] if " direct " in text else text
            losses[error.findtext("kind")][line] += int(own.split()[0])
    return losses.values()


def isogc_losses(history, source):
    """Bytes lost by line. A site outside `source` is keyed by its function."""
    losses = Counter()
    for site in json.loads(isogc("leaks", "--db", history, "--json").stdout)["sites"]:
        key = site["line"] if Path(site["file"]).name == source.name else site["function"]
        losses[key] += site["lost_bytes"]
    return losses
