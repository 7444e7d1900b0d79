"""What counts as a secret. `cryo_daemon.text.redaction` is the way in."""
