"""Does hard attention beat no attention, and soft attention?"""

from experiments.baselines import HARD, NIC, PAPER_SETTINGS, SOFT, XU_HARD, XU_NOTE, XU_SOFT
from experiments.command import run_study_command
from tfcaption.studies import Claim, Study

STUDY = Study(
    "hard",
    settings=PAPER_SETTINGS | {"backbone": "vgg16"},
    claims=(Claim(HARD, NIC), Claim(HARD, SOFT)),
    published=XU_HARD + XU_SOFT,
    notes=(XU_NOTE,),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
