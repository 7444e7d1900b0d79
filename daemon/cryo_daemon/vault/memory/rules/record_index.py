"""Every record's current state in memory, indexed by project, link, duplicate and vector. `put` is O(1)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cryo_daemon.vault.memory.rules import near_duplicates
from cryo_daemon.vault.memory.rules.errors import Malformed, Missing
from cryo_daemon.vault.memory.rules.near_duplicates import Wording, topic_words, wording_of
from cryo_daemon.vault.memory.rules.records import Record
from cryo_daemon.vault.memory.rules.trust import Actor
from cryo_daemon.vault.memory.rules.vectors import RecordVectors

_MAX_LINKS = 5
_LINKS_LOOK_BACK = 50
_MIN_PREFIX_LENGTH = 4


class _Project:
    def __init__(self) -> None:
        # In the order in which they were put.
        self.ids: list[str] = []
        self.vectors: dict[tuple[str, int], RecordVectors] = {}
        # Only writers need these, so they are brought up to date when one asks.
        self.by_shape: defaultdict[tuple[object, int], list[tuple[str, Wording]]] = defaultdict(list)
        self.indexed_wordings = 0
        self.recent_topics: dict[str, frozenset[str]] = {}


class RecordIndex:
    """Not thread-safe."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records: dict[str, Record] = {}
        self.began_at: int | None = None
        self._projects: dict[str, _Project] = {}
        self._duplicates: defaultdict[str, set[str]] = defaultdict(set)
        self._referrers: defaultdict[str, list[str]] = defaultdict(list)
        for record in sorted(records, key=age_order):
            self.put(record)

    def put(self, record: Record) -> None:
        before = self.records.get(record.id)
        self.records[record.id] = record
        project = self._projects.get(record.project) or self._projects.setdefault(record.project, _Project())
        if before is None:
            project.ids.append(record.id)
            self.began_at = min(self.began_at or record.recorded_at, record.recorded_at)
            for target in (*record.links, *record.sources):
                self._referrers[target].append(record.id)
        elif before.closure and before.closure.merged_into:
            self._duplicates[before.closure.merged_into].discard(record.id)
        if record.closure and record.closure.merged_into:
            self._duplicates[record.closure.merged_into].add(record.id)
        if record.vector and not (before and before.vector_model == record.vector_model):
            kind = record.vector_model, len(record.vector)
            if kind not in project.vectors:
                project.vectors[kind] = RecordVectors(len(record.vector))
            project.vectors[kind].add(record.id, record.vector)

    @property
    def projects(self) -> list[str]:
        return sorted(self._projects)

    def of_project(self, name: str) -> list[Record]:
        project = self._projects.get(name)
        return [self.records[id] for id in project.ids] if project else []

    def find(self, id: str, actor: Actor) -> Record:
        """Find a record by its id, or by a prefix that no other id has."""
        found = [self.records[id]] if id in self.records else []
        if not found and len(id) >= _MIN_PREFIX_LENGTH:
            found = [record for known, record in self.records.items() if known.startswith(id.lower())]
        found = [record for record in found if actor.reaches(record.project)]
        if len(found) > 1:
            raise Malformed(f"{len(found)} memories have an id that starts with {id}.", "Give more of it.")
        if not found:
            raise Missing(f"No memory has the id {id[:80]!r}.")
        return found[0]

    def duplicates(self, id: str) -> list[Record]:
        """All that were merged into this record, directly or through another."""
        found = [id]
        for known in found:
            found += self._duplicates.get(known, set()).difference(found)
        return sorted((self.records[known] for known in found[1:]), key=age_order)

    def earlier(self, record: Record) -> list[Record]:
        """The revisions that led to it, the latest first."""
        found = {record.id: record}
        while (before := self.records.get(record.revises or "")) and before.id not in found:
            record = found[before.id] = before
        return list(found.values())[1:]

    def neighbours(self, record: Record, limit: int) -> Iterator[Record]:
        ids = (*record.links, *record.sources, *self._referrers.get(record.id, ())[-limit:])
        return (self.records[id] for id in ids if id in self.records)

    def nearest(self, project: str, model: str, vector: bytes, min_cosine: float) -> list[tuple[str, float]]:
        vectors = project in self._projects and self._projects[project].vectors.get((model, len(vector)))
        return vectors.nearest(vector, min_cosine) if vectors else []

    def find_duplicates(self, record: Record) -> list[Record]:
        """The records of its project that say the same, most alike first."""
        if (project := self._projects.get(record.project)) is None:
            return []
        for id in project.ids[project.indexed_wordings :]:
            if (known := self.records[id]).is_open:
                wording = wording_of(known.summary)
                project.by_shape[wording.marks, len(wording.stems)].append((id, wording))
        project.indexed_wordings = len(project.ids)

        own = wording_of(record.summary)
        scores = {
            id: score
            for length in near_duplicates.similar_lengths(own)
            for id, wording in project.by_shape.get((own.marks, length), ())
            if wording.sketch & own.sketch in (own.sketch, wording.sketch)
            and (score := near_duplicates.similarity(own, wording))
        }
        near = self.nearest(record.project, record.vector_model, record.vector, near_duplicates.SAME_COSINE)
        for id, cosine in near:
            if wording_of(self.records[id].summary).marks == own.marks:
                scores[id] = scores.get(id, 0) + cosine
        return [self.records[id] for id in sorted(scores, key=lambda id: (-scores[id], id))]

    def related(self, record: Record) -> list[str]:
        """The latest records of its project that share its task, a tag or two topic words."""
        if (project := self._projects.get(record.project)) is None:
            return []
        project.recent_topics = {
            id: project.recent_topics.get(id) or topic_words(self.records[id].summary)
            for id in reversed(project.ids[-_LINKS_LOOK_BACK:])
        }
        own, task = topic_words(record.summary), record.provenance.task_id
        return [
            id
            for id, topic in project.recent_topics.items()
            if (other := self.records[id]).status == "active"
            and id != record.revises
            and (
                len(own & topic) >= 2
                or (task and task == other.provenance.task_id)
                or {*record.tags} & {*other.tags}
            )
        ][:_MAX_LINKS]


def age_order(record: Record) -> tuple[int, str]:
    return record.recorded_at, record.id
