"""The filters are defined once, and mean the same in the CLI, over MCP and in the Python client."""

from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS, parse_filters
from cryo_protocol.archive import Filters


def test_every_field_of_the_filters_can_be_given():
    assert {argument.field for argument in FILTER_ARGUMENTS} == set(Filters.__struct_fields__)


def test_given_values_become_the_filters_that_the_client_sends():
    given = {
        "after": 86_400,
        "before": "1970-01-03",
        "source": ["a", "b*"],
        "role": ("assistant",),
        "limit": 3,
    }
    assert parse_filters(given) == Filters(86_400, 3 * 86_400 - 1, sources=("a", "b*"), roles=("model",))


def test_a_search_needs_no_words_if_it_has_a_filter(shell):
    shell.add(shell.chat("a", "x", source="aider"), shell.chat("b", "x", source="codex"))
    assert shell.found("search", "--source", "aider") == ["a"]
