"""lightning-* cases from a real Trainer."""

import os
from pathlib import Path

import lightning as L
import torch
from cases import case, expect
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import nn
from torch_common import TORCH, main, rand, ranks, reload

WRITER = f"lightning {L.__version__}, {TORCH}"
QUIET = dict(accelerator="cpu", logger=False, enable_progress_bar=False, enable_model_summary=False)


class Model(L.LightningModule):
    def __init__(self, width=9, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(5, width), nn.LayerNorm(width), nn.Linear(width, 3))

    def training_step(self, batch, index):
        loss = self.net(batch).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        opt = torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
        return [opt], [torch.optim.lr_scheduler.MultiStepLR(opt, [1, 5])]


def batches():
    return torch.utils.data.DataLoader(rand(8, 5), batch_size=4)


def join(rank):
    """Tell Lightning that its processes exist already."""
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    return LightningEnvironment()


@case("lightning-trainer")
def _():
    best = ModelCheckpoint(monitor="loss")
    best.dirpath = "checkpoints"
    L.Trainer(max_epochs=2, callbacks=[best], **QUIET).fit(Model(), batches())
    obj = reload(best.best_model_path)
    expect(
        best.best_model_path,
        "A Trainer checkpoint. Callback state gives tensor keys with braces, quotes and a slash.",
        WRITER + ", ModelCheckpoint",
        obj,
        {k: obj[k] for k in ("epoch", "global_step", "pytorch-lightning_version", "hyper_parameters")},
    )


@case("lightning-sharded")
def _():
    from lightning.fabric.utilities.load import _load_distributed_checkpoint
    from torch.distributed.fsdp import fully_shard

    class Sharded(Model):
        def configure_model(self):
            fully_shard(self.net, mesh=self.device_mesh["data_parallel"])

    def work(rank):
        trainer = L.Trainer(
            max_epochs=1,
            devices=2,
            enable_checkpointing=False,
            plugins=[join(rank)],
            **QUIET,
            strategy=ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1),
        )
        trainer.fit(Sharded(), batches())
        trainer.save_checkpoint("last.ckpt")

    ranks(2, work)
    obj = _load_distributed_checkpoint(Path("last.ckpt"))
    expect(
        "last.ckpt",
        "A folder named .ckpt: DCP files plus meta.pt, whose top-level entries join the checkpoint's.",
        WRITER + ", ModelParallelStrategy, 2 processes",
        {k: obj[k] for k in ("state_dict", "optimizer_0")},
        {k: obj[k] for k in ("epoch", "global_step")},
    )


if __name__ == "__main__":
    main()
