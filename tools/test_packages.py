"""Installs the sdist, the wheel and a git URL outside the checkout, and runs the main jobs.

`make test-packages` runs this. The arguments are the Pythons to try. The git URL has only what is committed.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHECK = ROOT / "tools" / "check_install.py"


def run(*command: object, cwd: Path) -> None:
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def try_python(python: str, sdist: Path, folder: Path) -> None:
    run(python, "-m", "venv", "venv", cwd=folder)
    own = folder / "venv" / "bin" / "python"
    version = subprocess.check_output([own, "-V"], text=True).strip()
    run(own, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    # NumPy 1.26 was never built for Python 3.13.
    old = subprocess.run([own, "-c", "import sys; sys.exit(sys.version_info >= (3, 13))"]).returncode == 0
    for kind, source in {"wheel": wheel, "sdist": sdist, "git URL": f"git+{ROOT.as_uri()}"}.items():
        run(own, "-m", "pip", "uninstall", "-y", "fastbpe-encoder", cwd=folder)
        run(own, "-m", "pip", "install", "--no-cache-dir", source, cwd=folder)
        for numpy in ["numpy==1.26.*"] * old + ["numpy>=2"]:
            run(own, "-m", "pip", "install", numpy, cwd=folder)
            run(own, CHECK, cwd=folder)
            print(f"{version}, {kind}, {numpy}: works", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(FASTBPE_OFFLINE="1", XDG_CACHE_HOME=str(folder / "cache"))
        run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, cwd=ROOT)
        (sdist,) = folder.glob("*.tar.gz")
        for python in sys.argv[1:]:
            try_python(python, sdist, Path(tempfile.mkdtemp(dir=folder)))


if __name__ == "__main__":
    main()
