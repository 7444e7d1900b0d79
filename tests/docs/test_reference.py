"""The reference pages agree with the code."""

import re
import tomllib

import msgspec
import pytest
from msgspec import inspect

from cryo_daemon.ingest.registry import importers
from cryo_daemon.machine import config_sections
from tests.docs.generate import regenerated
from tests.docs.manual import PAGES, blocks, read


@pytest.mark.parametrize("page", [page for page in PAGES if "<!-- generated" in read(page)])
def test_the_generated_lists_are_current(page):
    assert read(page) == regenerated(page), "Run `python -m tests.docs.generate`."


def keys(kind):
    if isinstance(kind, inspect.StructType):
        return {key for field in kind.fields for key in (field.encode_name, *keys(field.type))}
    inner = getattr(kind, "item_type", None) or getattr(kind, "value_type", None)
    return keys(inner) if inner else set()


@pytest.mark.parametrize("section", config_sections.SECTIONS)
def test_every_setting_is_listed_with_its_default(section):
    shape = config_sections.section_type(section)
    text = read("docs/reference/settings.md").partition(f"\n## [{section}]\n")[2].partition("\n## ")[0]
    assert keys(inspect.type_info(shape)) <= set(re.findall(r"`(\w+)[ `]", text))
    listed = " ".join(re.findall(r"(?m)^- (.*?`):", text))
    assert set(re.findall(r"`(\w+)[ `]", listed)) == set(shape.__struct_encode_fields__)
    defaults = tomllib.loads("\n".join(re.findall(r"`(\w+ = [^`]+)`", listed)))
    assert msgspec.convert(defaults, shape) == shape()


def test_the_examples_of_settings_are_valid():
    examples = [example for page in PAGES for example in blocks(page, "toml")]
    assert examples
    for example in examples:
        for section, table in tomllib.loads(example).items():
            msgspec.convert(table, config_sections.section_type(section))


def test_every_importer_is_listed_with_what_it_was_tried_on():
    names = {importer.name for importer in importers()}
    tables = read("docs/reference/formats.md").partition("## What is kept")[0]
    rows = " ".join(re.findall(r"(?m)^\| (`.*?) \|", tables))
    assert set(re.findall(r"`(.+?)`", rows)) == names
    tried = read("docs/reference/tested.md").partition("## Importers")[2]
    assert names - set(re.findall(r"`(.+?)`", tried)) == {"native", "markdown-folder"}
