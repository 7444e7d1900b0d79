"""Bringing the remote up to this machine's manifest, and keeping its packs few.

Packs go first, then the manifest, and only then is anything deleted. Each step looks at what the remote has,
so an interrupted upload goes on where it stopped, with the same bytes.
"""

import itertools
import time
from collections.abc import Iterator

from msgspec import Struct, structs

from cryo_daemon.store import files
from cryo_daemon.vault.sync import packs
from cryo_daemon.vault.sync.link import Link
from cryo_daemon.vault.sync.records import PACK_NAME, Manifest, Pack, manifest_path
from cryo_daemon.vault.sync.state import State, Trouble, content_of, empty
from cryo_daemon.vault.sync.survey import PackFault, Survey, fetch, pack_trouble

# With nothing to send, the manifest is written this often, so that others can tell when we were last seen.
_HEARTBEAT_SECONDS = 6 * 3600
_SMALL_PACK_BYTES = 2 << 20
_MAX_SMALL_PACKS = 16


class Uploaded(Struct):
    uploaded_bytes: int = 0
    troubles: list[Trouble] = []


def revise(state: State, **fields: object) -> None:
    """Make the next version of the manifest. It must be saved before it is uploaded."""
    generation, now = state.manifest.generation + 1, int(time.time())
    state.manifest = structs.replace(
        state.manifest, generation=generation, written_at=now, read=dict(state.read), **fields
    )


def upload(link: Link, found: Survey) -> Uploaded:
    state, done = link.state, Uploaded()
    listed = Survey({}, found.manifests | {state.machine: state.manifest}, {})
    replaced = listed.replaced.get(state.machine, 0)
    live = tuple(pack for pack in state.manifest.packs if pack.last > replaced)
    if live != state.manifest.packs or abs(time.time() - state.manifest.written_at) > _HEARTBEAT_SECONDS:
        revise(state, packs=live)
        link.folder.save(state)
    _publish(link, found, done)
    if not done.troubles and _merge_small_packs(link, replaced, done):
        _publish(link, found, done)
    return done


def _publish(link: Link, found: Survey, done: Uploaded) -> None:
    state, manifest, outbox = link.state, link.state.manifest, link.folder.outbox
    lacking = [pack for pack in manifest.packs if found.sizes.get(manifest.path_of(pack)) != pack.size]
    for count, pack in enumerate(lacking):
        link.task.check()
        link.task.progress("Uploading", count, len(lacking))
        path, sealed = manifest.path_of(pack), content_of(outbox, pack.file_name)
        if sealed is not None and packs.digest_of(sealed) == pack.digest:
            link.remote.put(path, sealed)
            found.sizes[path] = pack.size
            done.uploaded_bytes += pack.size
        else:
            done.troubles.append(pack_trouble(manifest, pack, found.sizes.get(path)))
    if found.manifests.get(state.machine) != manifest:
        if done.troubles and state.published != manifest.generation and _lacks_checkpoint(manifest, found):
            state.is_checkpoint_due = True  # Publishing this one would have others delete what it replaces.
            return
        link.remote.put(manifest_path(state.machine), sealed := packs.seal_document(link.key, manifest))
        found.manifests[state.machine] = manifest
        done.uploaded_bytes += len(sealed)
    if state.published != manifest.generation:
        state.published = manifest.generation
        link.folder.save(state)
    empty(outbox)
    for path in list(_needless(manifest, found)):
        link.task.check()
        link.remote.delete(path)
        del found.sizes[path]


def _lacks_checkpoint(manifest: Manifest, found: Survey) -> bool:
    numbers = manifest.checkpoint.numbers if manifest.checkpoint else ()
    return any(
        pack.last in numbers and found.sizes.get(manifest.path_of(pack)) != pack.size
        for pack in manifest.packs
    )


def _needless(manifest: Manifest, found: Survey) -> Iterator[str]:
    """Our own objects that the manifest does not list, and others' packs that our checkpoint replaces."""
    live = set(map(manifest.path_of, manifest.packs))
    replaces = manifest.checkpoint.replaces if manifest.checkpoint else {}
    for path in found.sizes:
        machine, _, name = path.partition("/")
        match = PACK_NAME.fullmatch(path)
        if machine == manifest.machine:
            if path not in live and (match or files.is_temp(name)):
                yield path
        elif match and int(match[3]) <= replaces.get(machine, 0):
            yield path


def _merge_small_packs(link: Link, replaced: int, done: Uploaded) -> bool:
    """Returns whether the manifest changed. What a checkpoint has replaced is left out of the result."""
    manifest = link.state.manifest
    if not (chosen := _to_merge(manifest, replaced)):
        return False
    try:
        content = b"".join(
            line
            for pack in chosen
            for header, line in packs.lines_of(
                link.key, manifest.machine, pack, fetch(link.remote, manifest, pack)
            )
            if header.number > replaced
        )
    except PackFault as fault:
        done.troubles.append(fault.trouble)
        return False
    merged = packs.save(
        link.folder.outbox,
        link.key,
        content,
        range(max(chosen[0].first, replaced + 1), chosen[-1].last + 1),
        alone=all(pack.stands_alone for pack in chosen),
        others=any(pack.has_others for pack in chosen),
    )
    rest = [pack for pack in manifest.packs if pack not in chosen]
    revise(link.state, packs=tuple(sorted([*rest, merged], key=lambda pack: pack.first)))
    link.folder.save(link.state)
    return True


def _to_merge(manifest: Manifest, replaced: int) -> list[Pack]:
    if manifest.packs and manifest.packs[0].first <= replaced:  # It may hold purged text.
        return [manifest.packs[0]]
    checkpoint = manifest.checkpoint.numbers if manifest.checkpoint else ()

    def is_small(pack: Pack) -> bool:
        return pack.unpacked_size < _SMALL_PACK_BYTES and pack.last not in checkpoint

    for are_small, group in itertools.groupby(manifest.packs, is_small):
        if are_small and len(run := list(group)) >= _MAX_SMALL_PACKS:
            # A pack is uploaded again only when it at least doubles, so no byte is sent many times.
            while len(run) > 2 and run[0].size > sum(pack.size for pack in run[1:]):
                del run[0]
            return run
    return []
