"""A disk that fails when told to, and knows what a power cut would leave of it.

It works on a real folder. Beside that it keeps what has been synced, and promises no more than
`store/disk.py` allows its callers to count on.
"""

import errno
import os
from dataclasses import dataclass

from cryo_daemon.store.disk import Disk


@dataclass(eq=False)
class _Content:
    written: bytes = b""
    synced: bytes = b""

    def torn(self, *, zeros):
        """Half of what was appended since the sync; with `zeros`, in a file that has its full length."""
        if not self.written.startswith(self.synced):
            return self.written
        kept = self.written[: (len(self.synced) + len(self.written)) // 2]
        return kept.ljust(len(self.written), b"\0") if zeros else kept


_SURVIVALS = (
    lambda content: content.synced,
    lambda content: content.torn(zeros=False),
    lambda content: content.torn(zeros=True),
    lambda content: content.written,
)


class FaultyDisk(Disk):
    def __init__(self, folder):
        super().__init__(folder)
        folder.mkdir(exist_ok=True)
        found = {path.name: path.read_bytes() for path in folder.iterdir()}
        self._files = {name: _Content(data, data) for name, data in found.items()}
        self._synced_names = dict(self._files)
        # Since the folder was last synced. Each maps names to their new content, or to None.
        self._name_changes = []
        self.steps = []
        # Both get the step's number and kind, before it is taken.
        self.watch = lambda number, kind: None
        self.fails = lambda number, kind: False

    def create(self, name):
        self._step("create")
        file = super().create(name)
        self._change({name: _Content()})
        return FaultyFile(self, file, self._files[name])

    def append(self, name):
        self._step("append")
        return FaultyFile(self, super().append(name), self._files[name])

    def rename(self, old, new):
        self._step("rename")
        super().rename(old, new)
        self._change({old: None, new: self._files[old]})

    def remove(self, name):
        if name in self._files:
            self._step("remove")
            super().remove(name)
            self._change({name: None})

    def sync_folder(self):
        self._step("sync_folder")
        self._synced_names, self._name_changes = dict(self._files), []

    def images(self):
        """What a power cut now might leave, each as a set of names with their bytes.

        Unsynced changes of names reach the disk in any order: none, all, each alone, or all but each.
        """
        changes = self._name_changes
        choices = [[], changes, *([one] for one in changes)]
        choices += [changes[:place] + changes[place + 1 :] for place in range(len(changes))]
        images = {}
        for chosen in choices:
            names = dict(self._synced_names)
            for change in chosen:
                names |= change
            for survival in _SURVIVALS:
                # Recovery removes temporary files, so images that differ only in them count as one.
                kept = {name: survival(content) for name, content in names.items() if content}
                telling = frozenset(item for item in kept.items() if not item[0].endswith(".draft"))
                images.setdefault(telling, kept)
        return images

    def harshest_image(self):
        return {name: content.synced for name, content in self._synced_names.items()}

    def _change(self, change):
        self._name_changes.append(change)
        self._files = {name: content for name, content in (self._files | change).items() if content}

    def _step(self, kind):
        number = len(self.steps)
        self.steps.append(kind)
        self.watch(number, kind)
        if self.fails(number, kind):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class FaultyFile:
    def __init__(self, disk, file, content):
        self._disk, self._file, self._content = disk, file, content

    def write(self, data):
        try:
            self._disk._step("write")
        except OSError:
            self._put(data[: len(data) // 2])  # As a disk that fills up does.
            raise
        self._put(data)

    def truncate(self, size):
        self._disk._step("truncate")
        self._file.truncate(size)
        self._content.written = self._content.written[:size]

    def sync(self):
        self._disk._step("sync")
        self._content.synced = self._content.written

    def close(self):
        self._file.close()

    def _put(self, data):
        self._file.write(data)
        self._content.written += data


def laid_out(image, folder):
    """A disk on `folder`, which now holds that image and nothing else."""
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        path.unlink()
    for name, data in image.items():
        (folder / name).write_bytes(data)
    return FaultyDisk(folder)
