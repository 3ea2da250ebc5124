import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.integrations import ranks
from tests.support.optional import library

torch, transformers = library("torch"), library("transformers")
cases = library("tests.integrations.huggingface_cases")
ComputeMetrics, bert, sentences, trainer = cases.ComputeMetrics, cases.bert, cases.sentences, cases.trainer
TOKENS, LABELLED = sentences(labels=lambda row: row[0] % 3)

either_way = pytest.mark.parametrize("batched", [False, True], ids=["whole", "batched"])


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def classifier(**options):
    return bert("SequenceClassification", num_labels=3, **options)


def three_classes(**options):
    return ComputeMetrics(se.MetricSet([se.F1(num_classes=3), se.LogLoss(num_classes=3, from_logits=True)]), **options)


def check(values, y, logits, prefix="eval"):
    probabilities = logits.double().softmax(dim=1)
    assert values[f"{prefix}_f1"] == pytest.approx(sk.f1_score(y, logits.argmax(dim=1), average="macro"), rel=1e-12)
    assert values[f"{prefix}_log_loss"] == pytest.approx(sk.log_loss(y, probabilities, labels=[0, 1, 2]), rel=1e-5)


def ragged(count=14):
    generator = torch.Generator().manual_seed(0)
    return [torch.randint(cases.WORDS, (2 + i // 3,), generator=generator) for i in range(count)]


def collate(rows):
    padding = {"input_ids": 0, "attention_mask": 0, "labels": -100}
    rows = [row | {"attention_mask": torch.ones_like(row["input_ids"])} for row in rows]
    return {k: torch.nn.utils.rnn.pad_sequence([row[k] for row in rows], True, value) for k, value in padding.items()}


@either_way
def test_each_evaluation_during_and_after_training_stands_alone(tmp_path, batched):
    model, compute = classifier(), three_classes()
    options = {"eval_strategy": "steps", "eval_steps": 1, "max_steps": 2, "learning_rate": 0.05}
    fitted = trainer(tmp_path, model, compute, batched, options, train_dataset=LABELLED, eval_dataset=LABELLED)
    with torch.enable_grad():
        fitted.train()
    y, logits = TOKENS[:, 0] % 3, model.eval()(TOKENS).logits
    check([entry for entry in fitted.state.log_history if "eval_f1" in entry][1], y, logits)
    both = fitted.evaluate({"head": LABELLED[:9], "tail": LABELLED[9:]})
    check(both, y[:9], logits[:9], "eval_head")
    check(both, y[9:], logits[9:], "eval_tail")
    check(fitted.predict(LABELLED).metrics, y, logits, "test")
    assert compute.total.count == 23


@either_way
def test_two_logits_a_row_are_a_binary_task(tmp_path, batched):
    model, y = bert("SequenceClassification", num_labels=2).eval(), TOKENS[:, 0] % 2
    rows = [{"input_ids": tokens, "labels": label} for tokens, label in zip(TOKENS, y, strict=True)]
    compute = ComputeMetrics(se.MetricSet([se.Recall(from_logits=True), se.LogLoss(from_logits=True)]))
    values, logits = trainer(tmp_path, model, compute, batched).evaluate(rows), model(TOKENS).logits
    assert values["eval_recall"] == pytest.approx(sk.recall_score(y, logits.argmax(dim=1)))
    assert values["eval_log_loss"] == pytest.approx(sk.log_loss(y, logits.double().softmax(dim=1)), rel=1e-5)


@pytest.mark.parametrize(("batched", "joined"), [(False, True), (False, False), (True, True)])
def test_the_logits_are_taken_from_several_outputs(tmp_path, batched, joined):
    model = classifier(output_hidden_states=True)
    values = trainer(tmp_path, model, three_classes(), batched, {"eval_do_concat_batches": joined}).evaluate(LABELLED)
    check(values, TOKENS[:, 0] % 3, model(TOKENS).logits)


@either_way
def test_padded_tokens_are_left_out(tmp_path, batched):
    model, texts = bert("TokenClassification", num_labels=3), ragged()  # one batch has as many tokens as classes
    rows = [{"input_ids": text, "labels": text % 3} for text in texts]
    values = trainer(tmp_path, model, three_classes(shift=False), batched, data_collator=collate).evaluate(rows)
    check(values, torch.cat(texts) % 3, torch.cat([model(text[None]).logits[0] for text in texts]))


@either_way
def test_a_causal_model_is_scored_on_the_next_token(tmp_path, batched):
    torch.manual_seed(0)
    sizes = {"vocab_size": cases.WORDS, "n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(initializer_range=0.5, **sizes)).eval()
    texts = ragged()
    rows = [{"input_ids": text, "labels": text} for text in texts]

    def evaluate(compute, **more):
        return trainer(tmp_path, model, compute, batched, data_collator=collate, **more).evaluate(rows)

    perplexity = se.Perplexity(num_classes=cases.WORDS, from_logits=True)
    own_loss = model(**collate(rows)).loss.item()
    assert evaluate(ComputeMetrics(perplexity, shift=True))["eval_perplexity"] == pytest.approx(np.exp(own_loss), 1e-5)

    accuracy = se.Accuracy(num_classes=cases.WORDS)
    reduced = {"preprocess_logits_for_metrics": lambda logits, labels: logits.argmax(dim=-1)}
    guesses = torch.cat([model(text[None]).logits[0, :-1].argmax(dim=1) for text in texts])
    right = sk.accuracy_score(torch.cat([text[1:] for text in texts]), guesses)
    assert evaluate(ComputeMetrics(accuracy, shift=True), **reduced)["eval_accuracy"] == right
    for more in ({}, reduced):
        with pytest.raises(se.InputError, match="shift=True for a causal language model"):
            evaluate(ComputeMetrics(accuracy), **more)


@either_way
def test_a_regression_target_of_minus_100_is_not_dropped_unasked(tmp_path, batched):
    model = bert("SequenceClassification", num_labels=1)
    tokens, rows = sentences(labels=lambda row: row[0] % 3 * -50.0)
    y, p = tokens[:, 0] % 3 * -50.0, model(tokens).logits[:, 0]
    with pytest.raises(se.InputError, match="may be padding or a target"):
        trainer(tmp_path, model, ComputeMetrics(se.MAE()), batched).evaluate(rows)
    for ignored, kept in ((None, y == y), (-100, y != -100)):
        values = trainer(tmp_path, model, ComputeMetrics(se.MAE(), ignore_index=ignored), batched).evaluate(rows)
        assert values["eval_mae"] == pytest.approx(sk.mean_absolute_error(y[kept], p[kept]), rel=1e-5)


@either_way
def test_several_labels_to_a_row(tmp_path, batched):
    model = classifier(problem_type="multi_label_classification")
    tokens, rows = sentences(labels=lambda row: (row[:3] % 2).float())
    values = trainer(tmp_path, model, ComputeMetrics(se.F1(num_labels=3, from_logits=True)), batched).evaluate(rows)
    assert values["eval_f1"] == pytest.approx(sk.f1_score(tokens[:, :3] % 2, model(tokens).logits > 0, average="macro"))


@either_way
def test_one_of_several_label_columns_must_be_chosen(tmp_path, batched):
    model, accuracy = bert("QuestionAnswering"), se.Accuracy(num_classes=5)
    tokens, rows = sentences(start_positions=lambda row: row[0] % 5, end_positions=lambda row: row[1] % 5)
    with pytest.raises(se.InputError, match="Set label="):
        trainer(tmp_path, model, ComputeMetrics(accuracy), batched).evaluate(rows)
    values = trainer(tmp_path, model, ComputeMetrics(accuracy, output=1, label=1), batched).evaluate(rows)
    assert values["eval_accuracy"] == sk.accuracy_score(tokens[:, 1] % 5, model(tokens).end_logits.argmax(dim=1))


@pytest.mark.parametrize("reused", [False, True], ids=["new loader", "same loader"])
def test_an_interrupted_evaluation_leaves_nothing_behind(tmp_path, reused):
    class Interrupt(transformers.TrainerCallback):
        steps = 0

        def on_prediction_step(self, *args, **kwargs):
            self.steps += 1
            if self.steps in (3, 6):
                raise KeyboardInterrupt

    model, compute = classifier(), three_classes()
    fitted = trainer(tmp_path, model, compute, True, eval_dataset=LABELLED, callbacks=[Interrupt()])
    if reused:
        loader = fitted.get_eval_dataloader()
        fitted.get_eval_dataloader = lambda dataset: loader
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            fitted.evaluate()
    check(fitted.evaluate(), TOKENS[:, 0] % 3, model(TOKENS).logits)
    assert compute.total.count == 23


@either_way
def test_generated_text_is_refused(tmp_path, batched):
    compute = ComputeMetrics(se.Accuracy(num_classes=cases.WORDS), shift=False)
    options = {"predict_with_generate": True, "generation_max_length": 8}
    generating = trainer(tmp_path, cases.translator(), compute, batched, options, "Seq2Seq")
    with pytest.raises(se.InputError, match="predict_with_generate=True"):
        generating.evaluate(sentences(4, labels=lambda row: row)[1])


@pytest.fixture(scope="module")
def ddp(tmp_path_factory):
    """Each rank's cases, without and with batch_eval_metrics."""
    return [run for runs in ranks.run(cases.__name__, 2, tmp_path_factory.mktemp("ddp")) for run in runs]


@pytest.mark.parametrize(
    "case",
    [
        "plain",
        "stream",
        "sized stream, not dispatched",
        "seq2seq",
        "seq2seq in lists",
        "seq2seq stream",
        "seq2seq subset",
    ],
)
def test_two_ranks_count_each_row_once(ddp, case):
    tokens = sentences(17)[0]
    loss = sk.log_loss(tokens[:, 0] % 3, classifier()(tokens).logits.double().softmax(dim=1))
    assert [run[case] for run in ddp] == [(17, pytest.approx(loss, rel=1e-5))] * 4


def test_two_ranks_count_each_target_token_once(ddp):
    tokens = sentences(17)[0]
    loss = cases.translator()(tokens, labels=tokens).loss.item()
    assert [run["tokens"] for run in ddp] == [(tokens.numel(), pytest.approx(loss, rel=1e-5))] * 4


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("no length", "Give the dataset a __len__"),
        ("subset", "evaluate a Subset"),
        ("unprepared", "accelerator.prepare"),
        ("tensor parallel", "data-parallel group"),
    ],
)
def test_repeats_that_cannot_be_found_are_refused(ddp, case, cause):
    assert all(cause in run[case] for run in ddp)


def test_repeats_can_be_kept(ddp):
    assert [run["kept"][0] for run in ddp] == [24] * 4
