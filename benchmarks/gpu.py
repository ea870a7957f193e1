"""Forward and backward in float32 on a GPU, beside torch on the same one."""

from collections.abc import Callable
from functools import partial

import numpy as np
import timing
import torch
import torch_peers

import layerkit as lk


def waited(run: Callable[[], object]) -> Callable[[], None]:
    def run_and_wait() -> None:
        run()
        torch.cuda.synchronize()  # both share the primary context

    return run_and_wait


def main() -> None:
    torch.backends.cudnn.allow_tf32 = False  # TF32 is not float32
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    clouds, images = [draw((32, 2048, 3)), draw((32, 2048, 3))], draw((8, 64, 56, 56))
    convolution = lk.layers.Convolution(
        num_output=64, kernel_size=3, pad=1, weight_filler={"type": "xavier"}
    )
    jobs = {
        "Chamfer, 32 clouds of 2048 points": (
            timing.both_passes(lk.layers.ChamferDistanceLoss(), clouds, "cuda"),
            torch_peers.both_passes(torch_peers.chamfer, clouds, "cuda"),
        ),
        "Convolution 8x64x56x56 to 64, 3x3": (
            timing.both_passes(convolution, [images], "cuda"),
            torch_peers.both_passes(
                partial(torch.nn.functional.conv2d, padding=1),
                [images, *(blob.data for blob in convolution.blobs)],
                "cuda",
            ),
        ),
    }
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    rows = [(name, *timing.best_times(*map(waited, rivals))) for name, rivals in jobs.items()]
    timing.print_table(("work", "layerkit, ms", "torch, ms"), *rows)


if __name__ == "__main__":
    main()
