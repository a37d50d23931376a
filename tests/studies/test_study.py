import pytest

import tfcaption
from tfcaption import InputError
from tfcaption.studies import Check, Claim, PublishedResult, Study, System

NIC, SOFT = System("nic", "nic"), System("soft", "soft")


def test_system_settings_override_runner_and_study_settings():
    wide = System("wide", tfcaption.recipe("soft", dropout=0.2), {"units": 64})
    study = Study("x", [Claim(wide, NIC)], settings={"units": 8, "epochs": 1, "coverage": 0.5})
    recipes = study.create_recipes({"units": "16", "epochs": "2"})
    assert recipes == {
        NIC: tfcaption.recipe("nic", units=16, epochs=2),
        wide: tfcaption.recipe("soft", units=64, epochs=2, coverage=0.5, dropout=0.2),
    }


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("eca", {"epoch": 1}, "Did you mean 'epochs'"),
        ("eca", {"sentinel": False}, "no setting 'sentinel'"),
        ("eca", {"paper": "soft"}, "no setting 'paper'"),
        ("eca", {"seed": 1}, "no seed setting"),
        ("eca", {"eca": "false"}, "the same model"),
    ],
)
def test_invalid_setting_is_refused(paper_studies, name, settings, message):
    with pytest.raises(InputError, match=message):
        paper_studies[name].create_recipes(settings)


def test_setting_that_every_system_overrides_is_refused():
    study = Study("x", [Claim(System("soft", "soft", {"coverage": 0.0}), NIC)])
    with pytest.raises(InputError, match="coverage=1 has no effect"):
        study.create_recipes({"coverage": "1"})


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: System("x", "soft", decoder=object()), "must be a class"),
        (lambda: System("x", "soft", ensemble_size=0), "positive integer"),
        (lambda: Claim(SOFT, NIC, metric="METEOR"), "ROUGE_L, CIDEr"),
        (lambda: Claim(SOFT, NIC, "oracle"), "paper, ablation, bound"),
        (lambda: Claim(System("x", "keyword", oracle=True), NIC, protocol="similar"), "own"),
        (lambda: Check("CIDEr", 0.5), "copied, distinct, dangling"),
        (lambda: PublishedResult("COCO", "x", "y", (70.0,)), "4 values"),
        (lambda: Study("x", []), "non-empty list"),
        (lambda: Study("x", [SOFT, NIC]), "list of `Claim`"),
        (lambda: Study("x", [Claim(System("nic", "soft"), NIC)]), "unique name"),
        (lambda: Study("x", [Claim(SOFT, NIC)]).select_claims("bound"), "one of paper"),
        (
            lambda: Study("x", [Claim(System("x", "nic", {"seed": 1}), NIC)]).create_recipes(),
            "seed",
        ),
    ],
)
def test_invalid_declaration_is_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()
