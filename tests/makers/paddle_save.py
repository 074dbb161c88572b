"""paddle-save-* cases, from paddle.save. Run under the environments paddle and paddle26."""

import numpy as np
import paddle
from cases import case, expect, main, seed
from paddle_common import FLEX, PADDLE, RELEASE, as_array, as_tensor, rand

SAVE = f"{PADDLE} paddle.save"


def trained():
    net = paddle.nn.Sequential(paddle.nn.Linear(5, 7), paddle.nn.BatchNorm1D(7), paddle.nn.Linear(7, 3))
    schedule = paddle.optimizer.lr.StepDecay(0.5, step_size=4)
    optimizer = paddle.optimizer.AdamW(schedule, parameters=net.parameters())
    net(paddle.randn([4, 5])).square().sum().backward()
    optimizer.step()
    return net.state_dict(), optimizer.state_dict()


def arrays(state):
    return {key: as_array(value) for key, value in state.items() if paddle.is_tensor(value)}


def every_dtype():
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()
    return {**{name: rand(name, 3, 5) for name in names}, "scalar": rand("float32"), "empty": rand("float32", 0, 3)}


@case(f"paddle-save-{RELEASE}-dtypes")
def _():
    whole = every_dtype()
    state = {key: as_tensor(array) for key, array in whole.items()}
    state["transposed"], whole["transposed"] = state["float32"].T, whole["float32"].T
    paddle.save(state, "model.pdparams")
    expect("model.pdparams", "The state-dict form with every dtype, a scalar, an empty tensor and a view.", SAVE, whole)


@case(f"paddle-save-{RELEASE}-nested")
def _():
    model, optimizer = trained()
    history = [rand("bfloat16", 2, 3), rand("float32")]
    state = {"model": model, "opt": optimizer, "history": [*map(as_tensor, history)], "epoch": 3}
    paddle.save(state, "run.pdopt", protocol=4 if FLEX else 2)
    expect(
        "run.pdopt",
        "The general form: each tensor is a (name, array) pair.",
        SAVE,
        {"model": arrays(model), "opt": arrays(optimizer), "history": history},
        {"epoch": 3},
    )


@case(f"paddle-save-{RELEASE}-optimizer")
def _():
    optimizer = trained()[1]
    paddle.save(optimizer, "adam.pdopt", protocol=3)
    expect(
        "adam.pdopt",
        "Optimizer state under protocol 3: the state-dict form, with one dict of plain values.",
        SAVE,
        arrays(optimizer),
        {"LR_Scheduler": optimizer["LR_Scheduler"]},
    )


@case("paddle-save-lone-tensor", when=FLEX)
def _():
    lone = rand("bfloat16", 4, 7)
    paddle.save(as_tensor(lone), "lone.pdtensor")
    expect("lone.pdtensor", "The root is one (name, array) pair.", SAVE, lone)


@case("paddle-save-dense-tensor", when=FLEX)
def _():
    whole = {"w": rand("float32", 4, 7), "half": rand("bfloat16", 3)}
    tensors = {key: as_tensor(array) for key, array in whole.items()}
    paddle.save({"step": 2, **{key: tensor.get_tensor() for key, tensor in tensors.items()}}, "static.pdparams")
    expect("static.pdparams", "Static-graph tensors, which pickle as calls of eval.", SAVE, whole, {"step": 2})


@case("paddle-save-safetensors", when=FLEX)
def _():
    whole = {key: array for key, array in every_dtype().items() if not np.iscomplexobj(array)}
    paddle.save({key: as_tensor(array) for key, array in whole.items()}, "model.pdparams", safetensors=True)
    expect("model.pdparams", "A safetensors file under Paddle's extension.", SAVE + "(safetensors=True)", whole)


if __name__ == "__main__":
    main(lambda: paddle.seed(seed()))
