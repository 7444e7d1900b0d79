"""Scores are the three BM25s that the manual describes, however the archive happens to be laid out."""

import math
import random

import pytest

from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove"]


def bm25(frequency, length, mean_length, holders, population):
    rarity = math.log(1 + (population - holders + 0.5) / (holders + 0.5))
    return rarity * 2.2 * frequency / (frequency + 1.2 * (0.25 + 0.75 * length / mean_length))


def by_the_manual(conversations, query):
    """Each conversation is a list of (words, weight, whether the user's), with an empty title first."""
    scores = dict.fromkeys(conversations, 0.0)
    for only_users in (False, True):
        weighed = {
            id: [(words, weight) for words, weight, is_users in said if is_users or not only_users]
            for id, said in conversations.items()
        }
        lengths = {id: sum(len(words) * weight for words, weight in said) for id, said in weighed.items()}
        mean = sum(lengths.values()) / len(lengths)
        for word in query:
            counts = {id: sum(words.count(word) * w for words, w in said) for id, said in weighed.items()}
            for id in filter(counts.get, counts):
                holders = sum(map(bool, counts.values()))
                scores[id] += bm25(counts[id], lengths[id], mean, holders, len(counts))
    texts = [words for said in conversations.values() for words, _, _ in said]
    mean = sum(map(len, texts)) / len(texts)
    holders = {word: sum(word in words for words in texts) for word in query}
    for id, said in conversations.items():
        scores[id] += max(
            weight * sum(bm25(words.count(one), len(words), mean, holders[one], len(texts)) for one in query)
            for words, weight, _ in said
        )
    return {id: score for id, score in scores.items() if score}


@pytest.mark.parametrize("seed", range(3))
def test_scores_while_conversations_grow_branch_and_are_merged(archive, seed):
    choose = random.Random(seed)
    threads, stored = {}, {}

    def message():
        # Four of a word at most: the index rounds greater frequencies.
        text = " ".join([*choose.choices(WORDS, k=choose.randint(1, 4)), f"n{choose.getrandbits(40)}"])
        return Message(choose.choice(["user", "model"]), text, hidden=choose.random() < 0.3)

    def described(id):
        shown = [(one, one in threads[id] and not one.hidden) for one in stored[id]]
        said = [(one.content.split(), 1 if on else 0.2, on and one.role == "user") for one, on in shown]
        return [([], 1, True), *said]

    archive.add("gone", *WORDS)
    delete.delete_sessions(archive.vault, ["gone"])
    for step in range(40):
        id, fresh = f"chat{choose.randrange(6)}", [message(), message()]
        kept = threads.get(id, [])
        threads[id] = [*(kept[:-1] if choose.random() < 0.4 else kept), *fresh]
        stored.setdefault(id, []).extend(fresh)
        archive.add(id, *threads[id], updated_at=1000 + step)
        if step == 25:
            maintenance.optimise_store(archive.vault, None)
        elif choose.random() < 0.3:
            add.flush_log(archive.vault)

        query = choose.sample(WORDS, choose.choice([1, 4]))
        hits = archive.search(" ".join(query), limit=20, explain=True).hits
        expected = by_the_manual({id: described(id) for id in threads}, query)
        assert {hit.session.id: hit.score for hit in hits} == pytest.approx(expected, rel=1e-4)
        assert [sum(hit.signals.values()) for hit in hits] == pytest.approx([hit.score for hit in hits], 1e-4)


def test_a_search_after_a_write_indexes_only_what_is_recent(archive):
    for number in range(12):
        archive.add(f"chat{number}", f"amber n{number}")
    assert len(archive.find("amber")) == 12
    [settled] = archive.vault.snapshot.parts
    archive.add("chat3", "amber n3", "birch")
    assert archive.find("amber birch") == ["chat3"] and archive.vault.snapshot.parts[0] is settled
    for number in range(12, 60):
        archive.add(f"chat{number}", f"amber n{number}")
        assert len(archive.find("amber")) == number + 1 and len(archive.vault.snapshot.parts) <= 2
