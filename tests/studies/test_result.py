import csv
import io

import pytest

from tfcaption import InputError
from tfcaption.errors import OutputExistsError
from tfcaption.studies import Claim, Study, StudyResult, System


@pytest.mark.parametrize("max_runs", [2, 3, 6])
def test_timeout_keeps_fuller_results_file(
    create_scripted_runner, paper_studies, tmp_path, capsys, max_runs
):
    def run_study(max_runs):
        runner = create_scripted_runner(paper_studies["hard"], {"soft": 0}, max_runs=max_runs)
        runner.run(tmp_path / "results")
        return (tmp_path / "results" / "hard-shapes-en-val.json").read_bytes()

    first_content = run_study(1)
    assert first_content != run_study(max_runs)
    complete_content = run_study(7)
    assert "Kept" not in capsys.readouterr().err
    assert run_study(max_runs) == complete_content
    assert "Kept" in capsys.readouterr().err


def test_complete_result_replaces_file_with_more_seeds(
    create_scripted_runner, paper_studies, tmp_path
):
    path = tmp_path / "result.json"
    for correct_counts, seed_count in (({}, 3), ({"nic": 0}, 1)):
        assert create_scripted_runner(paper_studies["soft"], correct_counts).run().save(path)
        assert len(StudyResult.load(path).claims[0]["by_seed"]) == seed_count


def test_foreign_file_is_refused_before_training(create_scripted_runner, paper_studies, tmp_path):
    runner = create_scripted_runner(paper_studies["soft"], {})
    path = tmp_path / runner.get_results_filename()
    path.write_text('{"study": "mine"}')
    with pytest.raises(OutputExistsError):
        runner.run(tmp_path)
    assert not runner.trained_runs
    with pytest.raises(OutputExistsError):
        runner.run().save(path)
    assert path.read_text() == '{"study": "mine"}'


@pytest.mark.parametrize("content", ["", "[1]", '{"study": "mine"}'])
def test_load_refuses_other_files(tmp_path, content):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(InputError, match=r"Cannot read the study results in .*other\.json"):
        StudyResult.load(tmp_path / "other.json")


def test_tables_escape_system_names(create_scripted_runner):
    method, baseline = System("=SE_block & <b>", "eca"), System("100% | plain", "soft")
    study = Study("../my study", [Claim(method, baseline, metric="ROUGE_L")])
    runner = create_scripted_runner(study, {method.name: 40}, seeds=3)
    result = runner.run()
    assert runner.get_results_filename().startswith("my-study-shapes-en-val-")

    latex = result.format_systems("latex").splitlines()
    assert latex[2] == r"System & BLEU-1 & BLEU-2 & BLEU-3 & BLEU-4 & ROUGE-L & CIDEr-D & Runs \\"
    assert latex[5].startswith(r"=SE\_block \& \textless{}b\textgreater{} & 100.0 $\pm$ 0.0 & ")
    [claim] = csv.DictReader(io.StringIO(result.format_claims("csv")))
    assert claim["Claim"] == "'=SE_block & <b> > 100% | plain"
    assert (float(claim["Δ ROUGE-L"]), claim["Verdict"]) == (50, "holds")
    assert r"| =SE_block \& \<b> > 100% \| plain |" in result._repr_markdown_()
    with pytest.raises(InputError, match="`protocol` must be one of own"):
        result.format_systems(protocol="similar")
