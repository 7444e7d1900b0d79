"""A digest of the versions and options that decide what a file imports as. If it changes, we read again."""

from collections.abc import Collection
from datetime import UTC, datetime

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.times import zone_named
from cryo_daemon.store import identity
from cryo_daemon.text.redaction import REDACTION_VERSION
from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.write.originals import original_settings
from cryo_protocol.errors import BadInput
from cryo_protocol.version import VERSION


class ImporterFingerprints:
    def __init__(self, settings: Settings, options: Options) -> None:
        # A zone is compared by its offsets, so that naming the machine's own zone changes nothing.
        zone = zone_named(options.timezone)
        offsets = [datetime(2025, month, 1, tzinfo=UTC).astimezone(zone).utcoffset() for month in (1, 7)]
        asked = (
            options.importer,
            options.source,
            options.project,
            options.date_order,
            offsets,
            options.attachments,
        )
        self._common = (
            VERSION,
            REDACTION_VERSION,
            asked,
            privacy.privacy(settings).known_secrets,
            original_settings(settings),
        )
        self._redacts = privacy.redacted_importers(settings)
        self._known: dict[frozenset[str], bytes] = {}

    def of(self, importers: Collection[str]) -> bytes:
        """For a file that these importers read. If none did, it covers every installed importer."""
        names = frozenset(importers)
        if names not in self._known:
            try:
                used = list(map(registry.importer_named, sorted(names))) or registry.importers()
            except BadInput:  # It is no longer installed.
                used = []
            each = [(importer.name, importer.version, self._redacts.get(importer.name)) for importer in used]
            self._known[names] = identity.digest(self._common, each)
        return self._known[names]
