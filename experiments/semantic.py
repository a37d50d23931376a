"""Do attribute words help, which source of them is best, and are both attentions needed?"""

from experiments.baselines import NIC, PAPER_SETTINGS
from experiments.command import run_study_command
from tfcaption.studies import Claim, PublishedResult, Study, System

BOTH, RETRIEVED, PREDICTED, ORACLE = (
    System(f"semantic, {name}", "semantic", {"attributes": source}, oracle=source == "oracle")
    for source, name in {
        "both": "both sources",
        "retrieved": "retrieved",
        "predicted": "predicted",
        "oracle": "true attributes",
    }.items()
)
INPUT_ONLY = System("input attention only", "semantic", {"output_attention": False})
OUTPUT_ONLY = System("output attention only", "semantic", {"input_attention": False})

STUDY = Study(
    "semantic",
    settings=PAPER_SETTINGS | {"backbone": "resnet50"},
    claims=(
        Claim(BOTH, NIC),
        Claim(PREDICTED, RETRIEVED, "ablation"),
        Claim(BOTH, RETRIEVED, "ablation"),
        Claim(BOTH, PREDICTED, "ablation"),
        Claim(BOTH, INPUT_ONLY, "ablation"),
        Claim(BOTH, OUTPUT_ONLY, "ablation"),
        Claim(ORACLE, BOTH, "bound"),
    ),
    published=(
        PublishedResult(
            "COCO", "ATT-FCN", "You et al. 2016, second-hand", (70.9, 53.7, 40.2, 30.4), 24.3
        ),
    ),
    notes=("The paper used GoogLeNet.",),
)

if __name__ == "__main__":
    raise SystemExit(run_study_command(STUDY))
