"""Saves a model the way a training job does: save_model.py cut|fsdp|lightning|megatron ARGUMENT...

A process of its own, because ranks are forked.
"""

import sys

import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from torch_common import ranks

TOKENS = torch.arange(8)[None]


def load_model(folder, dtype):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).train()


def cut(weights, output, world):
    """A DCP of a safetensors file, cut by rows and by columns in turn. An odd world starts with the other."""
    world, tensors = int(world), sorted(load_file(weights).items())
    axes = {key: (i + world) % 2 for i, key in enumerate(key for key, tensor in tensors if tensor.ndim > 1)}

    def work(rank):
        mesh = init_device_mesh("cpu", (world,))
        state = {
            key: distribute_tensor(t, mesh, [Shard(t.ndim - 1 if axes.get(key) else 0)], src_data_rank=None)
            for key, t in tensors
        }
        dcp.save(state, checkpoint_id=output)

    ranks(world, work)


def fsdp(folder, output):
    """FSDP2 with float32 master weights and AdamW's state, after a step that changes no weight."""
    model = load_model(folder, torch.float32)

    def work(rank):
        fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
        optimizer = torch.optim.AdamW(model.parameters(), lr=0)
        model(TOKENS, labels=TOKENS).loss.backward()
        optimizer.step()
        weights, moments = get_state_dict(model, optimizer)
        dcp.save({"model": weights, "optimizer": moments, "step": 1}, checkpoint_id=output)

    ranks(2, work)


def lightning(folder, output):
    from lightning import LightningModule, Trainer
    from torch_lightning import QUIET

    class Task(LightningModule):
        def __init__(self):
            super().__init__()
            self.net = load_model(folder, torch.bfloat16)

        def training_step(self, batch):
            return self.net(batch, labels=batch).loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0, momentum=0.9)

    trainer = Trainer(max_steps=1, enable_checkpointing=False, **QUIET)
    trainer.fit(Task(), torch.utils.data.DataLoader(TOKENS))
    trainer.save_checkpoint(output)


def megatron(output, answers):
    """Six stacked layers on two tensor-parallel and two pipeline ranks; the whole tensors go to `answers`."""
    from nemo_megatron_lib import gpt, megatron_save, megatron_version

    megatron_version()
    tensors, _ = megatron_save(output, gpt("", 6, 2, hidden=4099, style="te2-fp8"), "torch_dist", tp=2, pp=2)
    save_file(tensors, answers)


if __name__ == "__main__":
    {save.__name__: save for save in (cut, fsdp, lightning, megatron)}[sys.argv[1]](*sys.argv[2:])
