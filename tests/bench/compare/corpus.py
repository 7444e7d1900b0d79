"""The conversations to measure on, and the queries drawn from them."""

import json
import lzma
import random
import re
import string
import zipfile
from dataclasses import dataclass

from cryo_daemon.text.stems import STOP_WORDS

_WORD = re.compile(r"[A-Za-z]{3,}")


def load(path):
    """Native sessions, one a line, perhaps under xz."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def scaled(sessions, scale):
    """The corpus again and again, under new ids, each repeat with rare words of its own."""
    yield from sessions
    choose = random.Random(scale)
    for repeat in range(1, scale):
        for session in sessions:
            messages = [
                {
                    **message,
                    "content": f"{message['content']} {''.join(choose.choices(string.ascii_lowercase, k=9))}",
                }
                for message in session["messages"]
            ]
            yield {**session, "id": f"{session['id']}-{repeat}", "messages": messages}


def texts(sessions):
    return (message["content"] for session in sessions for message in session["messages"])


def write_export(path, sessions):
    """As ChatGPT would export them."""
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("conversations.json", "w", force_zip64=True) as member,
    ):
        for count, session in enumerate(sessions):
            member.write((b"," if count else b"[") + json.dumps(as_chatgpt(session)).encode())
        member.write(b"]")


def as_chatgpt(session):
    began, tip = session.get("created_at") or 0, "root"
    mapping = {tip: {"id": tip, "parent": None, "message": None}}
    for place, said in enumerate(session["messages"]):
        name = f"{session['id']}-{place}"
        author = {"role": "assistant" if said["role"] == "model" else said["role"]}
        content = {"content_type": "text", "parts": [said["content"]]}
        message = {"id": name, "author": author, "create_time": began + place, "content": content}
        mapping[name], tip = {"id": name, "parent": tip, "message": message}, name
    described = {"id": session["id"], "title": session.get("title"), "create_time": began}
    return {**described, "mapping": mapping, "current_node": tip}


@dataclass(frozen=True)
class Ranked:
    text: str
    keeps_stop_words: bool = False

    @property
    def is_lookup(self):
        return len(self.text.split()) <= 3

    @property
    def words(self):
        """What a peer searches for. Like us, it is spared a question's stop words."""
        words = _WORD.findall(self.text.lower())
        if self.is_lookup or self.keeps_stop_words:
            return words
        return [word for word in words if word not in STOP_WORDS] or words


def ranked_queries(sessions, count, seed):
    """Half lookups and half questions, all different: runs of words from what users said."""
    choose, queries = random.Random(seed), {}
    for words in _user_turns(sessions, choose):
        if len(queries) % 2:
            start = choose.randrange(len(words) - 7)
            chosen = words[start : start + choose.randint(5, 8)]
        else:
            topical = [word for word in words if word.lower() not in STOP_WORDS] or words
            start = choose.randrange(len(topical))
            chosen = topical[start : start + choose.randint(1, 3)]
        queries[Ranked(" ".join(chosen))] = None
        if len(queries) == count:
            break
    return list(queries)


def substrings(sessions, count, seed):
    choose, found = random.Random(seed), []
    while len(found) < count:
        text = choose.choice(choose.choice(sessions)["messages"] or [{"content": ""}])["content"]
        start = choose.randrange(len(text) + 1)
        piece = text[start : start + choose.randint(8, 24)]
        if len(piece.strip()) >= 8 and piece.isprintable():
            found.append(piece)
    return found


def _user_turns(sessions, choose):
    turns = [
        message["content"]
        for session in sessions
        for message in session["messages"]
        if message["role"] == "user"
    ]
    for turn in choose.sample(turns, len(turns)):
        if len(words := _WORD.findall(turn[:2000])) > 8:
            yield words
