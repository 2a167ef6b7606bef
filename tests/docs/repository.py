"""The repository's files, as git lists them. New files count, and ignored ones do not."""

import subprocess
from functools import cache
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[2]


def _list_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split("\0")
    return sorted(path for path in set(listed) if (ROOT / path).is_file())


FILES = _list_files()
FOLDERS = {str(folder) for path in FILES for folder in PurePosixPath(path).parents}
PATHS = FOLDERS | set(FILES)


@cache
def read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8", errors="replace")
