"""Does efficient channel attention beat hard attention, and does ECA itself add anything?"""

from experiments.baselines import HARD, PAPER_SETTINGS, XU_HARD, XU_NOTE
from experiments.command import run_study_command
from tfcaption.studies import Claim, PublishedResult, Study, System

ECA = System("eca", "eca")
WITHOUT_ECA = System("the same without ECA", "eca", {"eca": False})

STUDY = Study(
    "eca",
    settings=PAPER_SETTINGS | {"backbone": "resnet50"},
    claims=(
        Claim(ECA, HARD, metric="Bleu_4"),  # The paper is behind on CIDEr, and claims BLEU.
        Claim(ECA, WITHOUT_ECA, "ablation", all_seeds=True),
    ),
    published=(
        PublishedResult(
            "COCO, own split",
            "eca",
            "derived from its stated gains over hard",
            (72.0, None, 36.0, 25.6),
        ),
        *XU_HARD,
    ),
    notes=(
        "The paper compares its ResNet-50 model with Xu et al.'s published figures, from VGG. "
        "Here both models get the same backbone.",
        XU_NOTE,
    ),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
