"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.originals.attachments import (
    Attachment,
    attachment_data,
    attachments_of,
    save_attachment,
)
from cryo_daemon.vault.originals.reread import reread_sessions
from cryo_daemon.vault.originals.restore import Destination, is_gone_from_client, restore_sessions
from cryo_daemon.vault.originals.safe_files import Written
