from memtoll.analyzer.results.direction import LOSS_COLUMN, reads_as_loss
from memtoll.analyzer.results.read import read_results


def test_a_name_says_whether_lower_is_better():
    losses = ["hallucination_rate", "Error Rate", "eval.loss", "latencyMs", "WER", "is_wrong"]
    others = ["success", "pass/fail", "error_free", "no_hallucination", "answer", "glossary", "f1"]
    assert list(filter(reads_as_loss, losses + others)) == losses


def test_the_name_of_such_a_score_column_is_kept(tmp_path):
    (path := tmp_path / "r.csv").write_text("task,error_rate,score\nt1,0.25,0.5\n")
    assert read_results(path, score_column="error_rate").outcomes[0].detail == {LOSS_COLUMN: "error_rate"}
    assert read_results(path).outcomes[0].detail == {}
