from tfcaption.data import Dataset, Example, Skipped, load_dataset
from tfcaption.data.summary import format_summary, summarize_dataset


def test_unreadable_images_are_skipped_only_if_checked(write_dataset, write_file):
    write_file("empty.png", "")
    data = load_dataset(write_dataset(8, "empty.png,Dog"))
    checked, unchecked = summarize_dataset(data), summarize_dataset(data, check_images=False)
    assert [entry["reason"] for entry in checked["skipped"]] == ["empty file"]
    assert checked["cache_bytes"]["resnet50"] == 8 * 49 * 2048 * 2
    assert (unchecked["skipped"], unchecked["images_checked"]) == ([], False)


def test_word_statistics_exclude_the_test_split():
    splits = {
        "train": [Example(1, "a.jpg", ["a dog"] * 5 + ["A big dog."])],
        "val": [Example(2, "b.jpg", "a big cat sits")],
        "test": [Example(3, "c.jpg", "cow")],
    }
    summary = summarize_dataset(Dataset(splits))
    assert summary["caption_words"] == {"min": 2, "mean": 2.4, "p99": 4, "max": 4}
    coverage = [(entry["words"], entry["coverage"]["val"]) for entry in summary["vocabulary"]]
    assert coverage == [(3, 0.5), (2, 0.25)]


def test_text_summary_truncates_skipped_items():
    skipped = tuple(Skipped(f"{i}.png", "no such file") for i in range(12))
    data = Dataset({"train": [Example(1, "a.jpg", "A dog")]}, skipped=skipped)
    text = format_summary(summarize_dataset(data))
    assert "no such file (12)" in text and "9.png\n    and 2 more" in text
