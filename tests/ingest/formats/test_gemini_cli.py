import pytest

from tests.ingest.support import hidden, lines, one, piped, shown

HEADER = {"sessionId": "g", "projectHash": "00"}


def typed(id, *texts):
    return {"id": id, "type": "user", "content": [{"text": text} for text in texts]}


def streamed(id, text, **more):
    return {"id": id, "type": "gemini", "content": text, **more}


def recorded_again(id, text):
    return typed(id, text) | {"type": "gemini"}


TURNS = [typed("a", "yes"), streamed("b", "One"), typed("c", "yes"), streamed("d", "Two")]
SHOWN = [("user", "yes"), ("model", "One"), ("user", "yes"), ("model", "Two")]
COMPRESSED = [
    typed("s", "So far"),
    recorded_again("k", "Got it"),
    typed("c2", "yes"),
    recorded_again("d2", "Two"),
]


@pytest.mark.parametrize(
    "removal", [{"$patch": {"removeIds": list("abcd")}}, {"$set": {"messages": COMPRESSED}}]
)
def test_compression_leaves_each_turn_once_and_a_rewind_reaches_through_it(removal):
    rows = [HEADER, *TURNS, *COMPRESSED, removal]
    session = one(piped(lines(*rows)))
    assert (shown(session), hidden(session)) == (SHOWN, ["So far", "Got it"])
    assert shown(one(piped(lines(*rows, {"$rewindTo": "c2"})))) == SHOWN[:2]


def test_dropping_the_oldest_turns_from_the_context_changes_nothing():
    rows = [HEADER, *TURNS, typed("e", "yes"), {"$patch": {"removeIds": ["a", "b"]}}]
    assert shown(one(piped(lines(*rows)))) == [*SHOWN, ("user", "yes")]


def test_a_masked_result_does_not_replace_the_real_one():
    def calls(output):
        return [
            {
                "id": "t",
                "name": "ls",
                "result": [{"functionResponse": {"id": "t", "response": {"output": output}}}],
            }
        ]

    masked = calls("<tool_output_masked>cut</tool_output_masked>")
    rows = [
        HEADER,
        streamed("b", "", toolCalls=calls("all of it")),
        {"$patch": {"id": "b", "toolCalls": masked}},
    ]
    assert hidden(one(piped(lines(*rows, streamed("b", "", toolCalls=masked))))) == ["all of it"]


def test_a_subagent_s_prompt_is_its_task_alone():
    rows = [
        HEADER | {"kind": "subagent", "summary": "Nine"},
        typed("a", "<any_context>x</any_context>", "Count"),
        typed("b", "Finish now"),
    ]
    session = one(piped(lines(*rows)))
    assert (session.title, shown(session)) == ("Count", [("user", "Count")])


def test_the_user_s_answers_show():
    call = {"id": "t", "name": "ask_user", "result": '{"answers": {"0": "The red clay"}}'}
    assert shown(one(piped(lines(HEADER, streamed("b", "", toolCalls=[call]))))) == [("user", "The red clay")]
