"""Where the embedding model's files are, and fetching them: the only download that Cryo Vault makes."""

import contextlib
import importlib.util
import os
import tempfile
from pathlib import Path

from cryo_daemon.search.embedding_model import NOT_INSTALLED, MeaningSettings, checked_sha256
from cryo_daemon.store import files
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import in_worker
from cryo_protocol.errors import BadInput, Refused

# This file holds the model's name and the path that `cryo models fetch --model-dir` was last given.
_POINTER = "meaning.folder"


def model_settings(vault: Vault) -> MeaningSettings:
    return vault.settings.section("meaning", MeaningSettings)


def model_folder(vault: Vault) -> Path:
    settings = model_settings(vault)
    if settings.folder:
        return vault.folder / Path(settings.folder).expanduser()
    with contextlib.suppress(OSError):
        model, _, path = (vault.folder / _POINTER).read_bytes().partition(b"\n")
        if model == settings.model.encode():
            return Path(os.fsdecode(path))
    return vault.folder / "models" / settings.model.replace("/", "--")


def has_model_libraries() -> bool:
    return all(importlib.util.find_spec(name) for name in ("onnxruntime", "tokenizers"))


def has_model(vault: Vault) -> bool:
    folder = model_folder(vault)
    return all((folder / name).is_file() for name in model_settings(vault).pins)


def fetch_model(
    vault: Vault, into: Path | None = None, *, force: bool = False, task: Task = UNATTENDED
) -> tuple[Path, bool]:
    """Download the model's missing files and check them all. Returns where, and whether it downloaded."""
    settings = model_settings(vault)
    if into and settings.folder and into.resolve() != model_folder(vault).resolve():
        raise BadInput(f"{vault.settings.path} sets meaning.folder. Change that, or leave out --model-dir.")
    folder = into or model_folder(vault)
    missing = {name: pin for name, pin in settings.pins.items() if force or not (folder / name).is_file()}
    for done, (name, pin) in enumerate(missing.items()):
        task.progress(f"Fetching {settings.model}", done, len(missing))
        in_worker(_download, settings, name, pin, folder, force, task=task)
    for name, pin in settings.pins.items():
        checked_sha256(folder / name, pin)
    if into:
        with files.io_errors(vault.disk):
            files.replace(vault.disk, _POINTER, [settings.model.encode(), b"\n", os.fsencode(into)])
    return folder, bool(missing)


def _download(
    host: object, settings: MeaningSettings, name: str, pin: str | None, folder: Path, force: bool
) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise Refused(NOT_INSTALLED) from None
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            model, revision = settings.model, settings.wanted_revision
            got = hf_hub_download(model, name, revision=revision, local_dir=scratch, force_download=force)
            if pin not in (None, digest := checked_sha256(Path(got), None)):
                raise ValueError(f"its SHA-256 is {digest}, not {pin}")
            os.replace(got, folder / name)
    except Exception as error:  # It lets the errors of its HTTP library through.
        cause = str(error).strip().partition("\n")[0]
        raise Refused(
            f"Cannot fetch {name} of {settings.model} from Hugging Face: {cause}\n"
            f"A copy of that file will do too, at {folder / name}"
        ) from None
