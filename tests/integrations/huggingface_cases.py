"""Tiny Hugging Face models, and what each rank does with one."""

import torch
import transformers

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


def trainer(folder, model, compute_metrics, batched, options=None, **more):
    arguments = transformers.TrainingArguments(
        str(folder),
        per_device_eval_batch_size=4,
        batch_eval_metrics=batched,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
        save_strategy="no",
        **(options or {}),
    )
    return transformers.Trainer(model, arguments, compute_metrics=compute_metrics, **more)


def on_rank(rank, world, folder):
    totals = []
    for batched in (False, True):
        compute = ComputeMetrics(se.LogLoss(num_classes=3, from_logits=True))
        ddp = trainer(folder, bert("SequenceClassification", num_labels=3), compute, batched, {"ddp_backend": "gloo"})
        ddp.evaluate(sentences(labels=lambda row: row[0] % 3)[1])
        totals.append((ddp.args.world_size, compute.total))
    return totals
