"""Invalid and unsupported rules."""

from pathlib import Path

import pytest
from exports import make_audit_record, to_json_lines

import molehunt

RULE = """\
title: Probe
name: probe
level: high
logsource:
  product: m365
detection:
  selection:
    Workload: Exchange
    Operation: Set-Probe
  condition: selection
"""
CORRELATION = """\
---
title: Burst
correlation:
  type: event_count
  rules: [probe]
  group-by: [molehunt.user]
  timespan: 5m
  condition: {gte: 2}
"""
ALIAS_BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, 12)
)
INVALID_RULES = {
    "modifier": (RULE.replace("Operation:", "Operation|nearly:"), 9, "nearly"),
    "regex": (RULE.replace("Operation: Set-Probe", "Operation|re: '('"), 9, "expression"),
    "look-ahead": (RULE.replace("Operation: Set-Probe", "Operation|re: 'a(?=b)'"), 9, "invalid"),
    "huge regex": (RULE.replace("Operation: Set-Probe", r"Operation|re: '(\pL{999}){999}'"), 9, "invalid"),
    "selection": (RULE.replace("condition: selection", "condition: selektion"), 10, "selektion"),
    "selector": (RULE.replace("condition: selection", "condition: 1 of x*"), 10, "invalid"),
    "parentheses": (RULE.replace("n: selection", f"n: {'(' * 500}selection{')' * 500}"), 10, "invalid"),
    "level": (RULE.replace("high", "severe"), 3, "severe"),
    "syntax": (RULE.replace("    Operation", "\tOperation"), 9, "YAML"),
    "code": (RULE + "x: !!python/object/apply:os.mkdir [executed]", 11, "YAML"),
    "template": (RULE + "molehunt:\n  reason: '{value.__class__}'", 11, "plain name"),
    "field": (RULE + "molehunt:\n  reason: '{nothing}'", 11, "nothing"),
    "no path": (RULE + "molehunt:\n  fields: {item: []}", 12, "at least 1"),
    "column": (RULE.replace("m365", "molehunt"), 6, "no field"),
    "tags": (RULE + "tags: 5", 11, "tags"),
    "text": ("just text", 1, "title"),
    "empty": ("", 1, "no rule"),
    "nesting": ("[" * 50 + "]" * 50, 1, "nests"),
    "aliases": (ALIAS_BOMB, 5, "aliases"),
    "duplicate": (f"{RULE}---\n{RULE.replace('high', 'low')}", 12, "also has"),
    "reference": (RULE + CORRELATION.replace("[probe]", "[prob]"), 15, "'prob'"),
    "timespan": (RULE + CORRELATION.replace("5m", "soon"), 13, "soon"),
    "source": (RULE.replace("m365", "m356"), 1, "m356"),
}


@pytest.fixture(autouse=True)
def _write_log(_use_empty_working_directory):
    Path("audit.json").write_text(to_json_lines(make_audit_record()))


@pytest.mark.parametrize(("text", "line", "cause"), INVALID_RULES.values(), ids=INVALID_RULES)
def test_an_invalid_rule_is_named_with_its_line(text, line, cause):
    Path("rule.yml").write_text(text)
    with pytest.raises(molehunt.MolehuntError, match=f"(?s)^rule.yml, line {line}: .*{cause}"):
        molehunt.detect("audit.json", "run", rules="rule.yml")
    assert sorted(path.name for path in Path().iterdir()) == ["audit.json", "rule.yml"]


def test_an_invalid_rule_exits_with_2_and_leaves_the_run_unchanged(command):
    def read_run():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    molehunt.detect("audit.json", "run")
    expected = read_run()
    Path("rule.yml").write_text(INVALID_RULES["modifier"][0])
    result = command("detect", "audit.json", "--out", "run", "--rules", "rule.yml")
    assert result.status == 2
    assert "rule.yml, line 9" in result.err
    assert read_run() == expected


def test_unsupported_rules_are_named_and_the_others_run(command):
    Path("rules").mkdir()
    Path("rules/a.yml").write_text(RULE + CORRELATION.replace("gte", "lt"))
    Path("rules/b.YAML").write_text(RULE.replace("probe", "b").replace("e: Probe", "e: Shell").replace("m365", "linux"))
    output = " ".join(command("detect", "audit.json", "--out", "run", "--rules", "rules").out.split())
    assert 'the log source linux: "Shell"' in output
    assert 'gt, gte or eq: "Burst"' in output
    assert "beside the built-in ones: 1." in output
