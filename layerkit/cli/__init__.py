"""The command line. It imports the library only to run a command, so that help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..support.version import __version__
from .request import Request

app = typer.Typer(
    help="Is this layer's backward right, and if not, why? Exit status: 0 on a pass, 1 on a fail, "
    "2 on bad input, 3 when inconclusive. A layer file, and a prototxt that names one, run as "
    "code.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Dtype = StrEnum("Dtype", ["float64", "float32"])
Mode = StrEnum("Mode", ["auto", "exhaustive", "projected"])

Target = Annotated[
    str, Argument(help="A .py, .cpp or .cu file (or file:Class), a built-in type, or a prototxt.")
]
Bottom = Annotated[
    list[str] | None,
    Option(
        "--bottom",
        "-b",
        metavar="SPEC",
        help="One for each bottom: a shape (2x10x3), with a range (2x3:0..1) or as labels "
        "(8:labels=10), boxes (4x5:rois), probabilities (2x3:probabilities), or a .npy or .npz "
        "file. For a net, NAME=SPEC. With none, they are inferred.",
    ),
]
Weights = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A net's .caffemodel. For two nets, give one, or one for each."),
]
Options = Annotated[
    list[str] | None,
    Option("--option", "-o", metavar="NAME=VALUE", help="A layer option, such as num_output=4."),
]
ParamStr = Annotated[str | None, Option(help="The param_str of a pycaffe layer.")]
Phase = Annotated[
    str | None, Option(metavar="TRAIN|TEST", help="By default TRAIN; TEST to compare a net.")
]
Tops = Annotated[int | None, Option(help="How many tops, if the layer does not say.")]
Skip = Annotated[
    list[str] | None,
    Option(metavar="BLOB", help="Leave out 'bottom[1]', say; in a net, 'fc' or 'fc/param[0]'."),
]
Allow = Annotated[
    list[str] | None,
    Option(metavar="CODE", help="Make errors of this code warnings, as in data-race."),
]
DtypeOption = Annotated[Dtype | None, Option(help="By default that of the files, else float64.")]
Device = Annotated[
    list[str] | None, Option(metavar="NAME", help="cpu, cuda or cuda-emulated; may be repeated.")
]
LossWeight = Annotated[float, Option(help="The top diff that the check sends in.")]
ModeOption = Annotated[Mode | None, Option(help="By default chosen by size.")]
InPlace = Annotated[bool, Option("--in-place", help="Also run with top as bottom.")]
Rtol = Annotated[float | None, Option(help="The relative error to accept.")]
Seed = Annotated[int, Option(help="For the inputs that are drawn, and the layer's randomness.")]
Load = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="Add layer types: a .py or C++ file, or a Caffe fork's folder."),
]
CaffeRoot = Annotated[
    Path | None, Option(metavar="FOLDER", help="A Caffe tree, for C++ files that are in none.")
]
Proto = Annotated[
    Path | None, Option(metavar="FILE", help="A C++ layer's messages, if they are not found.")
]
Python = Annotated[
    int | None, Option(metavar="2|3", help="The file's Python. By default its contents decide.")
]
Json = Annotated[bool, Option("--json", help="Write the report, and nothing else, as JSON.")]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Also draw the report, as .png, .svg, .pdf or .jpg.")
]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"layerkit {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Take the options that come before a command."""


@app.command()
def check(
    target: Target,
    bottom: Bottom = None,
    weights: Weights = None,
    option: Options = None,
    param_str: ParamStr = None,
    phase: Phase = None,
    tops: Tops = None,
    skip: Skip = None,
    dtype: DtypeOption = None,
    device: Device = None,
    loss_weight: LossWeight = 2.0,
    stepsize: Annotated[float | None, Option(help="Use Caffe's rule, with this step.")] = None,
    threshold: Annotated[
        float | None, Option(help="Use Caffe's rule, with this threshold.")
    ] = None,
    mode: ModeOption = None,
    rtol: Rtol = None,
    in_place: InPlace = False,
    seed: Seed = 1701,
    allow: Allow = None,
    load: Load = None,
    caffe_root: CaffeRoot = None,
    proto: Proto = None,
    python: Python = None,
    json: Json = False,
    plot: Plot = None,
) -> None:
    """Check a layer's or a net's backward, and name what is wrong."""
    request = Request.of(locals())
    from . import commands

    raise typer.Exit(commands.run(commands.check, request))


@app.command()
def compare(
    target: Target,
    reference: Annotated[
        str, Argument(help="Named likewise; for a net, port.py:model or a .onnx.")
    ],
    bottom: Bottom = None,
    weights: Weights = None,
    option: Options = None,
    param_str: ParamStr = None,
    phase: Phase = None,
    tops: Tops = None,
    skip: Skip = None,
    dtype: DtypeOption = None,
    device: Device = None,
    rtol: Rtol = None,
    seed: Seed = 1701,
    allow: Allow = None,
    load: Load = None,
    caffe_root: CaffeRoot = None,
    proto: Proto = None,
    python: Python = None,
    json: Json = False,
    plot: Plot = None,
) -> None:
    """Compare the tops and gradients of two layers, or of a net and its port."""
    request = Request.of(locals())
    from . import commands

    raise typer.Exit(commands.run(commands.compare, request))


@app.command()
def sweep(
    target: Target,
    bottom: Annotated[
        list[str] | None,
        Option(
            "--bottom",
            "-b",
            metavar="SPEC",
            help="As for check, with a capital letter for each size that varies: NxCx3, NxC:0..1 "
            "or N:labels=C.",
        ),
    ] = None,
    option: Annotated[
        list[str] | None,
        Option("--option", "-o", metavar="NAME=VALUE", help="Repeat a name to give its choices."),
    ] = None,
    param_strs: Annotated[
        list[str] | None, Option("--param-str", help="Of a pycaffe layer; repeat it for choices.")
    ] = None,
    sizes: Annotated[
        list[str] | None, Option(metavar="LETTER=SIZES", help="A letter's only sizes, as in N=1,4.")
    ] = None,
    cases: Annotated[int | None, Option(help="The most cases to run.")] = None,
    phase: Phase = None,
    tops: Tops = None,
    skip: Skip = None,
    dtype: DtypeOption = None,
    device: Device = None,
    loss_weight: LossWeight = 2.0,
    mode: ModeOption = None,
    rtol: Rtol = None,
    in_place: InPlace = False,
    seed: Seed = 1701,
    allow: Allow = None,
    load: Load = None,
    caffe_root: CaffeRoot = None,
    proto: Proto = None,
    python: Python = None,
    json: Json = False,
    plot: Plot = None,
) -> None:
    """Check a layer over its shapes, options and ranges, and show the smallest failure."""
    request = Request.of(locals())
    from . import commands

    raise typer.Exit(commands.run(commands.sweep, request))


@app.command()
def audit(
    path: Annotated[Path, Argument(help="A Caffe fork, or any folder of C++ and Python layers.")],
    inputs: Annotated[
        Path | None,
        Option(metavar="FILE", help="A line for each check: a type, then check's arguments."),
    ] = None,
    save_inputs: Annotated[
        Path | None, Option(metavar="FILE", help="Write the inputs, in the form of --inputs.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="TYPE", help="Check just this one; may be repeated.")
    ] = None,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", help="Layers to check at once. By default, the cores.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the report as one HTML page.")
    ] = None,
    seed: Seed = 1701,
    allow: Allow = None,
    caffe_root: CaffeRoot = None,
    proto: Proto = None,
    json: Json = False,
) -> None:
    """Check all of a fork's own layers, and find those of Caffe's that it has changed."""
    arguments = dict(locals())
    from .audit_command import audit_folder

    raise typer.Exit(audit_folder(arguments))


@app.command()
def test(
    file: Annotated[Path, Argument(help="A layer's gtest file, such as test_relu_layer.cpp.")],
    pattern: Annotated[
        str, Option("--gtest_filter", metavar="PATTERNS", help="As in '*Gradient*:*Setup-*/3.*'.")
    ] = "*",
    only_list: Annotated[bool, Option("--gtest_list_tests", help="Name the tests.")] = False,
    device: Annotated[
        str, Option(metavar="NAME", help="For the GPU tests; cpu leaves them out.")
    ] = "cuda-emulated",
    caffe_root: CaffeRoot = None,
    proto: Proto = None,
) -> None:
    """Run a C++ layer's own tests, with no Caffe build. A failed gradient comes with its cause."""
    from . import gtest

    raise typer.Exit(gtest.run(file, pattern, only_list, device, caffe_root, proto))


@app.command()
def layers(
    name: Annotated[
        str | None, Argument(help="A built-in type, or a .py, .cpp or .cu file (or file:Class).")
    ] = None,
    caffe_root: CaffeRoot = None,
    proto: Proto = None,
    python: Python = None,
) -> None:
    """List the built-in layers, or show one layer's bottoms, tops, options and defaults."""
    request = Request.of(locals() | {"target": name or "", "name": None})
    from . import catalogue

    raise typer.Exit(catalogue.run(request))
