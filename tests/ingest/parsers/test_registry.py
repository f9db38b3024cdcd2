from dataclasses import replace
from typing import get_args

from molehunt.core.settings import FormatKey
from molehunt.ingest.parsers import ecs, okta
from molehunt.ingest.parsers.registry import LOG_PARSERS, get_parser_version
from molehunt.ingest.parsers.schema_dispatch import add_vendor_routes


def test_each_format_key_has_a_parser():
    assert {"cert", *(parser.key for parser in LOG_PARSERS)} == set(get_args(FormatKey))


def test_the_layouts_of_a_format_share_its_version():
    assert [get_parser_version(parser.name) for parser in LOG_PARSERS] == [parser.version for parser in LOG_PARSERS]


def test_a_new_version_of_a_vendor_is_a_new_version_of_the_schemas_that_use_it():
    [vendor] = okta.PARSERS
    versions = {add_vendor_routes(*ecs.PARSERS, [replace(vendor, version=version)]).version for version in (1, 2)}
    assert len(versions) == 2
