"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.embeddings.embed import embed_archive, embedding_coverage, turn_off_embedding
from cryo_daemon.vault.embeddings.model_files import (
    fetch_model,
    has_model,
    has_model_libraries,
    model_folder,
    model_settings,
)
