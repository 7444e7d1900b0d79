"""Where the embedding model's files are, and fetching them: the only download that Cryo Vault makes."""

import contextlib
import importlib.util
import os
from pathlib import Path

from cryo_daemon.search.embedding_model import NOT_INSTALLED, MeaningSettings, checked_sha256
from cryo_daemon.store import files
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import in_worker
from cryo_protocol.errors import BadInput, Refused

# Holds the path that `cryo models fetch --model-dir` was last given.
_POINTER = "meaning.folder"


def model_settings(vault: Vault) -> MeaningSettings:
    return vault.settings.section("meaning", MeaningSettings)


def model_folder(vault: Vault) -> Path:
    chosen = model_settings(vault)
    if chosen.folder:
        return vault.folder / Path(chosen.folder).expanduser()
    with contextlib.suppress(OSError):
        model, _, path = (vault.folder / _POINTER).read_bytes().partition(b"\n")
        if model == chosen.model.encode():
            return Path(os.fsdecode(path))
    return vault.folder / "models" / chosen.model.replace("/", "--")


def has_model_libraries() -> bool:
    return all(importlib.util.find_spec(name) for name in ("onnxruntime", "tokenizers"))


def has_model(vault: Vault) -> bool:
    doc = model_folder(vault)
    return all((doc / name).is_file() for name in model_settings(vault).pins)


def fetch_model(
    vault: Vault, into: Path | None = None, *, force: bool = False, task: Task = UNATTENDED
) -> tuple[Path, bool]:
    """See that the pinned files of the model are there. Returns where, and if any were fetched."""
    chosen = model_settings(vault)
    if into and chosen.folder and into.resolve() != model_folder(vault).resolve():
        raise BadInput(f"{vault.settings.path} sets meaning.folder. Change that, or leave out --model-dir.")
    doc = into or model_folder(vault)
    lacking = {name: pin for name, pin in chosen.pins.items() if force or not (doc / name).is_file()}
    for done, (name, pin) in enumerate(lacking.items()):
        task.progress(f"Fetching {chosen.model}", done, len(lacking))
        in_worker(_download, chosen, name, pin, doc, force, task=task)
    for name, pin in chosen.pins.items():
        checked_sha256(doc / name, pin)
    if into:
        with files.io_errors(vault.disk):
            files.replace(vault.disk, _POINTER, [chosen.model.encode(), b"\n", os.fsencode(into)])
    return doc, bool(lacking)


def _download(
    host: object, chosen: MeaningSettings, name: str, pin: str | None, doc: Path, force: bool
) -> None:
    import tempfile

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise Refused(NOT_INSTALLED) from None
    try:
        (doc / name).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=doc) as scratch:
            got = hf_hub_download(
                chosen.model, name, revision=chosen.wanted_revision, local_dir=scratch, force_download=force
            )
            if pin not in (None, digest := checked_sha256(Path(got), None)):
                raise ValueError(f"its SHA-256 is {digest}, not {pin}")
            os.replace(got, doc / name)
    except Exception as error:  # Its HTTP library's failures come through as they are.
        cause = str(error).strip().partition("\n")[0]
        raise Refused(
            f"Cannot fetch {name} of {chosen.model} from Hugging Face: {cause}\n"
            f"A copy of that file will do too, at {doc / name}"
        ) from None
