import itertools
import os
import pickle
import subprocess
import sys

import pytest
from sklearn import metrics as sk

import streameval as se
from tests.integrations import ranks, whole
from tests.support.optional import library

torch = library("torch")
se_torch = library("streameval.integrations.torch")
data = torch.utils.data
DATA = whole.columns()
Y, P = DATA["label"], DATA["score"]


@pytest.fixture(scope="module", params=[2, 4], ids="{} ranks".format)
def results(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    (folder / "inputs.pickle").write_bytes(pickle.dumps((DATA, whole.binary())))
    return ranks.run("tests.integrations.gloo_cases", request.param, folder)


def test_uneven_ranks_give_the_one_process_answer(results):
    found = results[-1]
    whole.check_binary(found["binary"], Y, P)
    whole.check_binary(found["weighted"], Y, P, DATA["weight"])
    whole.check_regression(found["regression"], DATA["target"], DATA["estimate"])
    whole.check_exact(found["exact"], Y, P)
    for country in ("de", "fr", "jp"):
        rows = DATA["country"] == country
        whole.check_binary(found["grouped"][country], Y[rows], P[rows])


def test_every_rank_gets_the_same_state(results):
    for case in ("binary", "weighted", "regression", "grouped"):
        assert len({found[case].to_bytes() for found in results}) == 1


def test_a_whole_set_takes_two_collectives(results):
    assert {found["collectives"] for found in results} == {2}


def test_merging_again_counts_nothing_twice(results):
    for found in results:
        assert found["after"] == found["before"]
        assert found["again"].to_bytes() == found["binary"].to_bytes()


def test_compute_on_one_rank_hides_no_collective(results):
    edge = results[0]["edge"]
    assert results[0]["alone"] == pytest.approx(sk.roc_auc_score(Y[:edge], P[:edge]), abs=5e-5)


def test_empty_ranks_leave_the_total_right(results):
    edge = results[0]["edge"]
    whole.check_binary(results[0]["first empty"], Y[edge:], P[edge:])
    assert results[0]["all empty"].count == 0


def test_a_subgroup_merges_its_own_ranks(results):
    edge = results[0]["edge"]
    whole.check_binary(results[1]["subgroup"], Y[edge:], P[edge:])
    assert "not in this group" in results[0]["subgroup"]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("other option", "threshold is"),
        ("other class", "MSE"),
        ("no accumulator", "Cannot merge a dict"),
        ("cannot send", "MemoryError: full"),
        ("too few", "hold 60,001 rows, but expected_count is 60,002"),
        ("padded", "hold 4 rows, but expected_count is 3. DistributedSampler"),
    ],
)
def test_a_fault_raises_on_every_rank(results, case, cause):
    for found in results:
        assert cause in found[case]


def test_sampler_padding_is_masked(results):
    assert {found["masked"].compute() for found in results} == {2 / 3}


def test_omitted_rows_are_among_the_expected(results):
    assert results[0]["omitting"].count == results[0]["omitting"].omitted == len(results)


def test_one_process_gets_a_copy(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    local = se.MSE()
    local.update(0, 2)
    total = se_torch.all_merge(local, expected_count=1)
    local.update(0, 4)
    assert total.compute() == 4


def test_a_rank_without_its_process_group_is_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(se.MergeError, match="no process group"):
        se_torch.all_merge(se.MSE())


@pytest.mark.parametrize(("backends", "device"), [("cuda:nccl", "cuda"), ("cuda:nccl,cpu:gloo", "cpu")])
def test_states_travel_on_a_device_that_the_backend_takes(monkeypatch, backends, device):
    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: backends)
    assert se_torch._device(None) == device


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_masks_keep_each_row_once(shuffle):
    for rows, world, size in itertools.product([1, 2, 7, 12, 25], [1, 2, 4, 5], [None, 1, 3, 50]):
        kept = []
        for rank in range(world):
            sampler = data.DistributedSampler(range(rows), world, rank, shuffle)
            loader = data.DataLoader(range(rows), size, sampler=sampler)
            for i, batch in enumerate(loader):
                kept += torch.as_tensor(batch).reshape(-1)[se_torch.padding_mask(loader, i)].tolist()
        assert sorted(kept) == list(range(rows))


def test_loaders_that_repeat_nothing_keep_every_row():
    dropping = data.DistributedSampler(range(7), 2, 1, drop_last=True)
    padding = data.DistributedSampler(range(7), 2, 1)
    for options in ({}, {"sampler": dropping}, {"sampler": padding, "drop_last": True}):
        loader = data.DataLoader(range(7), 3, **options)
        for i, batch in enumerate(loader):
            assert se_torch.padding_mask(loader, i).tolist() == [True] * len(batch)


def test_padding_that_cannot_be_found_is_refused():
    class Backwards(data.DistributedSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    class Buckets(data.BatchSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(7))

    sampler = data.DistributedSampler(range(7), 2, 1)
    for loader, index, cause in [
        (data.DataLoader(range(7), 2, sampler=Backwards(range(7), 2, 1)), 0, "Backwards has its own order"),
        (data.DataLoader(range(7), batch_sampler=Buckets(sampler, 2, False)), 0, "Buckets makes its own batches"),
        (data.DataLoader(range(7), 2, sampler=sampler, in_order=False), 0, "in_order=False"),
        (data.DataLoader(range(7), 2, sampler=sampler), 2, "batch_idx"),
        (data.DataLoader(Stream()), 0, "IterableDataset"),
        (sampler, 0, "Pass the DataLoader"),
    ]:
        with pytest.raises(se.InputError, match=cause):
            se_torch.padding_mask(loader, index)


def test_the_example_prints_the_same_under_torchrun(tmp_path):
    def printed(*command):
        # With files for both meetings, nothing listens beyond the loopback interface.
        env = os.environ | ranks.LOOPBACK | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
        done = subprocess.run([sys.executable, *command], env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    example = str(ranks.ROOT / "examples" / "torchrun_ranks.py")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'agent'}"]
    alone = printed(example)
    assert alone.startswith("10,007 rows")
    assert printed(*torchrun, example, f"--init-method={(tmp_path / 'ranks').as_uri()}") == alone
