"""What an AI client is shown of a memory."""

import re
from collections.abc import Callable

from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.vault import Vault

_SOCIAL_SECURITY = re.compile(r"(?<![\w-])[0-9]{3}-[0-9]{2}-[0-9]{4}(?![\w-])")


def masker(vault: Vault) -> Callable[[str], str]:
    redactor = privacy.redactor(vault.settings)
    return lambda text: _SOCIAL_SECURITY.sub("[redacted:ssn]", redactor.text(text))
