"""Tiny Hugging Face models, and what each rank does with one."""

import torch
import transformers
from torch.utils.data import DataLoader, IterableDataset

import streameval as se
from streameval.integrations.huggingface import ComputeMetrics

WORDS = 11


def bert(head, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=WORDS, initializer_range=1.0, **sizes, **options)
    return getattr(transformers, f"BertFor{head}")(config).eval()


def sentences(count=23, **labels):
    tokens = torch.randint(WORDS, (count, 5), generator=torch.Generator().manual_seed(0))
    return tokens, [{"input_ids": row, **{k: label(row) for k, label in labels.items()}} for row in tokens]


def trainer(folder, model, compute_metrics, batched, options=None, kind="", **more):
    arguments = getattr(transformers, f"{kind}TrainingArguments")(
        str(folder),
        per_device_eval_batch_size=4,
        batch_eval_metrics=batched,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
        save_strategy="no",
        **(options or {}),
    )
    return getattr(transformers, f"{kind}Trainer")(model, arguments, compute_metrics=compute_metrics, **more)


def translator():
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(vocab_size=WORDS, decoder_start_token_id=0, **sizes)
    return transformers.T5ForConditionalGeneration(config).eval()


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


class SizedStream(Stream):
    def __len__(self):
        return len(self.rows)


def on_rank(rank, world, folder):
    rows = sentences(17, labels=lambda row: row[0] % 3)[1]
    undispatched = {"accelerator_config": {"dispatch_batches": False}}

    def run(batched, data=rows, kind="", options=None, model=None, loader=None, repeats="auto", parts=None):
        model = model or bert("SequenceClassification", num_labels=3)
        classes = WORDS if model.config.is_encoder_decoder else 3
        compute = ComputeMetrics(se.LogLoss(num_classes=classes, from_logits=True), shift=False, repeats=repeats)
        ddp = trainer(folder, model, compute, batched, {"ddp_backend": "gloo"} | (options or {}), kind)
        model._tp_size = parts  # only the mark that a model split for tensor parallelism bears
        if loader:
            ddp.get_eval_dataloader = lambda dataset: loader(ddp.accelerator)
        try:
            ddp.evaluate(data)
        except se.InputError as error:
            return str(error)
        return compute.total.count, compute.total.compute()

    def subset(accelerator):
        return accelerator.prepare(DataLoader(rows + rows[:2], 4, sampler=range(17)))

    return [
        {
            "plain": run(batched),
            "stream": run(batched, Stream(rows)),
            "sized stream, not dispatched": run(batched, SizedStream(rows), options=undispatched),
            "seq2seq": run(batched, kind="Seq2Seq"),
            "seq2seq in lists": run(batched, kind="Seq2Seq", options={"eval_do_concat_batches": False}),
            "seq2seq stream": run(batched, Stream(rows), "Seq2Seq"),
            "seq2seq subset": run(batched, kind="Seq2Seq", loader=subset),
            "tokens": run(batched, sentences(17, labels=lambda row: row)[1], "Seq2Seq", model=translator()),
            "kept": run(batched, Stream(rows), options=undispatched, repeats="keep"),
            "no length": run(batched, Stream(rows), options=undispatched),
            "subset": run(batched, loader=subset),
            "unprepared": run(batched, loader=lambda accelerator: DataLoader(rows, 4)),
            "tensor parallel": run(batched, parts=world),
        }
        for batched in (False, True)
    ]
