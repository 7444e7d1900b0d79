"""Loaded by every Python of the Wine run, and by nothing else: what Wine 8 needs and Windows does not."""

import sys
from importlib.machinery import PathFinder


class _MendTrio:
    """Wine answers only SIO_BASE_HANDLE of the questions that trio asks about a socket."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "trio._core._io_windows":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_mend(module):
            load(module)
            ask = module._get_underlying_socket
            module._get_underlying_socket = lambda sock, which=None: ask(sock)

        spec.loader.exec_module = load_and_mend
        return spec


sys.meta_path.insert(0, _MendTrio)
