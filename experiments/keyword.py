"""Do retrieved keywords help, by an image's own references and by the paper's protocol?"""

from experiments.baselines import CS_NIC, NIC, PAPER_SETTINGS, SOFT
from experiments.command import run_study_command
from tfcaption.studies import Claim, Study, System

KEYWORD = System("keyword", "keyword")
ORACLE = System("keyword, true keywords", "keyword", oracle=True)

STUDY = Study(
    "keyword",
    settings=PAPER_SETTINGS | {"backbone": "vgg16"},
    claims=(
        Claim(KEYWORD, NIC),
        Claim(KEYWORD, SOFT),
        Claim(KEYWORD, NIC, protocol="similar"),
        Claim(KEYWORD, SOFT, protocol="similar"),
        Claim(ORACLE, KEYWORD, "bound"),
    ),
    published=(CS_NIC,),
    notes=(
        "The paper's data is private, so none of its figures can be compared.",
        "The paper decodes greedily, so by default every system here does.",
    ),
    beam=1,
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
