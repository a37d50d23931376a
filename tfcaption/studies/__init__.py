"""Studies: train systems with several seeds, test claims about them, and print tables.

```python
eca = System("ECA", "eca")
variant = System("Squeeze-and-excitation", "eca", decoder=SqueezeExcitationDecoder)
study = Study("variants", [Claim(variant, eca)], settings={"epochs": 3})
result = StudyRunner(study, "flickr8k", seeds=3).run()
print(result.format_systems("latex"))
```

TensorFlow is imported only when a run has to be trained or decoded.
"""

from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.presets import write_preset
from tfcaption.studies.control import KeywordControl, measure_keyword_control
from tfcaption.studies.grounding import Grounding, format_grounding, measure_grounding
from tfcaption.studies.pages import format_results, update_page
from tfcaption.studies.result import StudyResult
from tfcaption.studies.runner import StudyRunner
from tfcaption.studies.score_cache import ScoreCache
from tfcaption.studies.study import Check, Claim, PublishedResult, Study, System
from tfcaption.studies.verdicts import Verdict

__all__ = [
    "Check",
    "Claim",
    "Grounding",
    "KeywordControl",
    "PublishedResult",
    "RunDirectory",
    "ScoreCache",
    "Study",
    "StudyResult",
    "StudyRunner",
    "System",
    "Verdict",
    "format_grounding",
    "format_results",
    "measure_grounding",
    "measure_keyword_control",
    "update_page",
    "write_preset",
]
