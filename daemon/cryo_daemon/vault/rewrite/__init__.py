"""Replacing stored segments: compaction, scrubbing, redaction patches and tombstones."""
