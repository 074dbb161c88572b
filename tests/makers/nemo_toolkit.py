"""nemo-toolkit-* cases, from NeMo's own save_to. Run under the environment nemo."""

import tarfile
from pathlib import Path

import nemo
from cases import case, expect, same
from nemo.collections.asr.models import EncDecCTCModel
from omegaconf import OmegaConf
from torch_common import TORCH, main

MODULES = "nemo.collections.asr.modules."
CONFORMER = {
    "labels": list(" abc"),
    "preprocessor": {"_target_": MODULES + "AudioToMelSpectrogramPreprocessor", "features": 8, "window_size": 0.004},
    "encoder": {
        "_target_": MODULES + "ConformerEncoder",
        "feat_in": 8,
        "n_layers": 1,
        "d_model": 8,
        "n_heads": 2,
        "conv_kernel_size": 3,
    },
    "decoder": {"_target_": MODULES + "ConvASRDecoder", "feat_in": 8, "num_classes": 4, "vocabulary": list(" abc")},
}


@case("nemo-toolkit-conformer")
def _():
    model, vocabulary = EncDecCTCModel(OmegaConf.create(CONFORMER)), Path("vocab.txt")
    vocabulary.write_text("a\nb\nc\n")
    model.register_artifact("vocab_path", str(vocabulary))
    model.save_to("model.nemo")
    vocabulary.unlink()
    same(model.state_dict(), EncDecCTCModel.restore_from("model.nemo").state_dict())
    with tarfile.open("model.nemo") as tar:
        files = {Path(member.name).name: tar.extractfile(member).read() for member in tar if member.isfile()}
    expect(
        "model.nemo",
        "A small Conformer speech model with one artifact, packed by NeMo itself.",
        f"nemo-toolkit {nemo.__version__} save_to, {TORCH}",
        model.state_dict(),
        files=files,
    )


if __name__ == "__main__":
    main()
