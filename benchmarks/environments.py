"""The peers' own environments. tfx-bsl needs an older TensorFlow than the rest."""

import subprocess
import sys
from pathlib import Path

_CONSTRAINTS = str(Path(__file__).parent.parent / "constraints.txt")
_PEERS = (
    "tensorflow",
    "apache-beam",
    "google-crc32c",
    "tensorflow-datasets",
    "importlib_resources",
    "matplotlib",
    "tfrecord",
)
_INSTALLS = {
    "peers": ["--constraint", _CONSTRAINTS, *_PEERS],
    "tfx": ["tfx-bsl==1.21.0", "tensorflow==2.21.0"],
}


def python_of(name: str, root: Path) -> Path:
    """Installs the environment, unless an earlier run has."""
    folder, wanted = root / name, " ".join(_INSTALLS[name][-len(_PEERS) :]) + Path(_CONSTRAINTS).read_text()
    marker, python = folder / "installed", folder / "bin" / "python"
    if not marker.exists() or marker.read_text() != wanted:
        print(f"Installing the environment {name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
        subprocess.run([str(python), "-m", "pip", "install", "--quiet", *_INSTALLS[name]], check=True)
        marker.write_text(wanted)
    return python
