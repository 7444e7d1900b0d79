"""Why the system refused a file, in words for the user."""

import errno
import os
import sys

IS_MACOS = sys.platform == "darwin"


def reason(error: OSError) -> str:
    """Without a final full stop."""
    said = error.strerror or str(error) or type(error).__name__
    # macOS guards Downloads, Documents, Desktop, cloud drives and other volumes with EPERM, where a file's
    # own mode gives EACCES. A daemon has the rights of the app that started it, and a service has Python's.
    if IS_MACOS and error.errno == errno.EPERM:
        return (
            f"{said}. macOS may be denying access to this folder. Run `cryo daemon stop` and try again from "
            f"a terminal that can open it, or add {_python()} to Full Disk Access in System Settings > "
            "Privacy & Security"
        )
    return said


def _python() -> str:
    """The program that macOS sees. A framework build of Python hands over to the app inside it."""
    app = os.path.join(sys.base_prefix, "Resources", "Python.app")
    return os.path.realpath(app if os.path.isdir(app) else sys.executable)
