"""Token counts as each vendor reports them. They differ in whether cached tokens count as input too."""

from collections.abc import Iterable

from cryo_daemon.ingest.values import Object, as_object
from cryo_protocol.sessions import TokenUsage

# Input that was not cached, output, cache reads, cache writes, and the writes that were kept for an hour.
Counts = tuple[int, ...]


def token_usage(reply: str | None, time: int | None, model: str | None, counts: Counts) -> list[TokenUsage]:
    """Empty if the source reported nothing for this reply."""
    return [TokenUsage(reply, time, model, *counts)] if reply and any(counts) else []


def anthropic_counts(usage: object) -> Counts:
    fields = as_object(usage)
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return *_counts(fields, names), *_counts(fields.get("cache_creation"), ["ephemeral_1h_input_tokens"])


def openai_counts(usage: object) -> Counts:
    """The input includes what was cached, and the output includes reasoning."""
    names = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    prompt, output, read, written = _counts(usage, names)
    return max(0, prompt - read - written), output, read, written


def gemini_counts(tokens: object) -> Counts:
    """The input includes what was cached. Thoughts are billed as output."""
    prompt, tool, cached, output, thoughts = _counts(
        tokens, ("input", "tool", "cached", "output", "thoughts")
    )
    return max(0, prompt - cached) + tool, output + thoughts, cached


def qwen_counts(usage: object) -> Counts:
    """Whether thoughts are within the candidates depends on the provider, so the output is the remainder."""
    names = ("promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount", "totalTokenCount")
    prompt, cached, candidates, total = _counts(usage, names)
    return max(0, prompt - cached), max(candidates, total - prompt), cached


def opencode_counts(tokens: object) -> Counts:
    """Some versions count reasoning within the output as well. The total, if there is one, shows which."""
    prompt, output, reasoning, total = _counts(tokens, ("input", "output", "reasoning", "total"))
    cached = _counts(as_object(tokens).get("cache"), ("read", "write"))
    return prompt, output if total == prompt + output + sum(cached) else output + reasoning, *cached


def pi_counts(usage: object) -> Counts:
    return _counts(usage, ("input", "output", "cacheRead", "cacheWrite"))


def _counts(holder: object, names: Iterable[str]) -> Counts:
    fields: Object = as_object(holder)
    return tuple([count if type(count := fields.get(name)) is int and count > 0 else 0 for name in names])
