"""The settings, baseline systems and published results that several studies share."""

from tfcaption.studies import PublishedResult, System

# The papers train on lower-cased words without punctuation.
PAPER_SETTINGS = {"tokenizer": "normalized"}
NIC, SOFT, HARD = (System(paper, paper) for paper in ("nic", "soft", "hard"))

XU = "Xu et al. 2015, second-hand"
XU_SOFT = (
    PublishedResult("Flickr8k", "soft", XU, (67.0, 44.8, 29.9, 19.5), 18.9),
    PublishedResult("Flickr30k", "soft", XU, (66.7, 43.4, 28.8, 19.1), 18.5),
    PublishedResult("COCO", "soft", XU, (70.7, 49.2, 34.4, 24.3), 23.9),
)
XU_HARD = (
    PublishedResult("Flickr8k", "hard", XU, (67.0, 45.7, 31.4, 21.3), 20.3),
    PublishedResult("Flickr30k", "hard", XU, (66.9, 43.9, 29.6, 19.9), 18.5),
    PublishedResult("COCO", "hard", XU, (71.8, 50.4, 35.7, 25.0), 23.0),
)
XU_NOTE = "Xu et al.'s BLEU probably has no brevity penalty, so ours is given both ways."
CS_NIC = PublishedResult(
    "Flickr8k-CN", "CS-NIC", "Li et al. 2016, with the brevity penalty", (61.1, 40.1, 21.3, None)
)
