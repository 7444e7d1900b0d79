"""The project that a folder belongs to."""

import contextlib
import os
from pathlib import Path


def project_at(folder: Path) -> str:
    """The name of the repository around it, which all its worktrees share; else the folder's own."""
    root = next((at for at in (folder, *folder.parents) if os.path.exists(at / ".git")), folder)
    with contextlib.suppress(OSError), open(root / ".git", errors="replace") as link:
        target = Path(link.readline(4096).strip().removeprefix("gitdir: "))
        if target.parent.name == "worktrees":
            common = (root / target).parents[1].resolve()
            root = common.parent if common.name == ".git" else common.with_name(common.stem)
    return root.name.encode(errors="replace").decode()[:200] or "default"
