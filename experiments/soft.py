"""Does soft attention beat a decoder that sees only the pooled image vector?"""

from experiments.baselines import NIC, PAPER_SETTINGS, SOFT, XU_NOTE, XU_SOFT
from experiments.command import run_study_command
from tfcaption.studies import Claim, Study

STUDY = Study(
    "soft",
    settings=PAPER_SETTINGS | {"backbone": "vgg16"},
    claims=(Claim(SOFT, NIC),),
    published=XU_SOFT,
    notes=(XU_NOTE,),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
