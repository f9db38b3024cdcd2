"""Each command matches a category in a second table or an option as it does within the training table."""

import polars as pl
import pytest
from claims import make_claims_table

import molehunt

FAST_PARAMETERS = {"trees": 20}
COMPANY = "Société Acme Inc"
HARMLESS_CLASS = "Not fraud"
RESPELLINGS = {
    "final full stop": lambda text: text + ".",
    "letter case": lambda text: text.str.to_uppercase(),
    "whitespace": lambda text: " " + text.str.replace_all(" ", "  "),
    "no-break space": lambda text: text.str.replace_all(" ", "\u00a0"),
    "decomposed accents": lambda text: text.str.normalize("NFD"),
}


@pytest.fixture(scope="module")
def table():
    """`at_fault` is the strongest predictor, so a prediction changes if its category becomes a missing value."""
    return make_claims_table("fraud", 1000).with_columns(
        pl.col("at_fault").replace({"yes": COMPANY, "no": "Crédit Ltd"}),
        pl.col("fraud").replace_strict({0: HARMLESS_CLASS, 1: "Fraud"}),
    )


@pytest.fixture(scope="module")
def model(table):
    return molehunt.harden(table, target="fraud", defences="none", params=FAST_PARAMETERS)


def respell_categories(table, *names):
    for name in names:
        table = table.with_columns(RESPELLINGS[name](pl.col("at_fault", "fraud")).name.keep())
    return table


@pytest.mark.parametrize("respelling", RESPELLINGS)
def test_a_respelled_category_gets_the_same_prediction(table, model, respelling):
    assert model.predict(respell_categories(table, respelling)).equals(model.predict(table))


def test_an_unknown_category_is_predicted_as_a_missing_value(table, model):
    unknown, missing = (table.with_columns(at_fault=pl.lit(value, pl.String)) for value in ("Acme", None))
    with pytest.warns(UserWarning, match="at_fault .* such as 'Acme', in 1,000 of 1,000 rows"):
        predictions = model.predict(unknown)
    with pytest.warns(UserWarning, match="at_fault is empty"):
        assert predictions.equals(model.predict(missing))
    assert not predictions.equals(model.predict(table))


def test_respelled_trusted_rows_are_recognised_in_the_table(table):
    trusted = respell_categories(table.head(100), *RESPELLINGS)
    result = molehunt.scan(table, "scan", target="fraud", trusted=trusted)
    assert "Trusted rows: 100, of which 100 are in the table." in result.notes


def test_respelled_suspect_rows_get_the_same_forgery_score(table):
    suspects = table.head(20)
    both = pl.concat([suspects, respell_categories(suspects, *RESPELLINGS)])
    scores = molehunt.forged(table.tail(300), both).scores["score"]
    assert scores.head(20).to_list() == scores.tail(20).to_list()


def test_the_pattern_and_harmless_options_accept_a_respelled_category(table):
    options = {"pattern": {"at_fault": "SOCIE\u0301TE\u0301  Acme Inc."}, "harmless": "not  fraud."}
    result = molehunt.audit(table, "audit", target="fraud", params=FAST_PARAMETERS, defences="none", **options)
    assert set(result.results["pattern"]) == {f"at_fault = {COMPANY}"}
    assert f"to teach it fraud = {HARMLESS_CLASS}." in result.notes[0]


def test_the_class_option_accepts_a_respelled_category(table):
    synthesis = molehunt.synthesize(table, rows=20, target="fraud", of_class="not  fraud.")
    assert set(synthesis.table["fraud"]) == {HARMLESS_CLASS}


def test_respellings_of_one_group_are_not_split_between_training_and_test(table):
    variants = pl.concat([table.head(500), respell_categories(table.tail(500), *RESPELLINGS)])
    one_group = variants.filter(table["at_fault"] == COMPANY)
    with pytest.raises(molehunt.MolehuntError, match="All rows have the same at_fault"):
        molehunt.compare(one_group, "comparison", target="fraud", group="at_fault")
