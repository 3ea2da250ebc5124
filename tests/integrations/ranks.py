"""Run a module's `on_rank` in real gloo processes. They meet through a file and talk over the loopback interface."""

import datetime
import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}


def run(module, world, folder):
    """What `on_rank(rank, world, folder)` returned, in rank order."""
    shared = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1", "WORLD_SIZE": str(world), "LOCAL_WORLD_SIZE": str(world)}
    processes = []
    try:
        for rank in range(world):
            with open(folder / f"{rank}.log", "wb") as log:
                command = [sys.executable, "-m", "tests.integrations.ranks", module, str(folder)]
                env = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                processes.append(subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log))
        codes = [process.wait(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert not any(codes), "\n".join((folder / f"{rank}.log").read_text()[-4000:] for rank in range(world))
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(world)]


def main(module, folder):
    import torch.distributed as dist

    on_rank = importlib.import_module(module).on_rank
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    patience = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", (folder / "store").as_uri(), patience, world, rank)
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(on_rank(rank, world, folder)))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
    os._exit(0)  # after a Trainer has used the group, the interpreter's shutdown sometimes aborts in native code
