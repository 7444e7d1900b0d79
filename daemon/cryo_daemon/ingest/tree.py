"""Conversations that branch: from linked nodes to a thread followed by its branches."""

from collections import defaultdict

from cryo_protocol.sessions import Message

# A node's parent, and the messages that it gave, which may be none.
Node = tuple[str | None, list[Message]]


def arrange(nodes: dict[str, Node], leaf: str | None) -> list[Message]:
    """Every message once. Parents may be missing or form cycles; without `leaf`, the newest one shows."""
    if leaf not in nodes:
        leaf = _newest_leaf(nodes)
    thread: dict[str, list[Message]] = {}
    while leaf in nodes and leaf not in thread:
        parent, thread[leaf] = nodes[leaf]
        leaf = parent
    messages: list[Message] = []
    # For each node placed so far, the index of the last message at or above it.
    tips: dict[str | None, int | None] = {}
    for name in reversed(thread):
        messages += thread[name]
        tips[name] = len(messages) - 1 if messages else None
    if len(thread) < len(nodes):
        _add_branches(nodes, messages, tips)
    return messages


def _add_branches(
    nodes: dict[str, Node], messages: list[Message], tips: dict[str | None, int | None]
) -> None:
    children = defaultdict(list)
    for name, (parent, _) in nodes.items():
        children[parent].append(name)
    rooted = [name for name, (parent, _) in nodes.items() if parent in tips or parent not in nodes]
    # Whatever the roots do not reach hangs in a cycle.
    waiting = [*rooted, *nodes][::-1]
    while waiting:
        if (name := waiting.pop()) in tips:
            continue
        parent, own = nodes[name]
        tip = tips.get(parent)
        for message in own:
            message.branch, message.follows = True, tip
            tip = len(messages)
            messages.append(message)
        tips[name] = tip
        waiting += reversed(children[name])


def _newest_leaf(nodes: dict[str, Node]) -> str | None:
    parents = {parent for parent, _ in nodes.values()}
    leaves = [name for name in nodes if name not in parents] or list(nodes)

    def time(name: str) -> int:
        return max((message.created_at or 0 for message in nodes[name][1]), default=-1)

    # Among equals, the last in the file.
    return max(reversed(leaves), key=time, default=None)
