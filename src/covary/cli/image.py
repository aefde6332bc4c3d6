"""`covary image`: compress a picture by PCA, and restore it."""

from pathlib import Path
from typing import Annotated

import typer

from covary.cli import output
from covary.cli.models import load_kind
from covary.errors import ParameterError
lazy from covary import images
lazy from covary.images.picture import format_named

app = typer.Typer(help="Compress a picture by PCA, and restore it.", no_args_is_help=True)

Source = Annotated[Path, typer.Argument(metavar="IN")]
Target = Annotated[Path, typer.Argument(metavar="OUT")]


@app.command()
def compress(
    source: Source,
    out: Target,
    components: Annotated[
        int | None, typer.Option("-k", "--components", help="How many to keep. Default: 6.")
    ] = None,
    patch: Annotated[int, typer.Option(help="The side of a patch, in pixels.")] = 12,
    psnr: Annotated[
        float | None, typer.Option(metavar="DB", help="Keep enough to reach this quality.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Draw the original, the result and the components."),
    ] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Store a picture's patches as the scores of a few components."""
    for target in (out, plot):
        output.guard(target, source, overwrite=overwrite)
    if format_named(out):
        raise ParameterError(
            f"no viewer would open {out}; write {out.with_suffix('.covary')}, "
            "which `covary image restore` turns back into a picture"
        )
    if plot and plot.resolve() == out.resolve():
        raise ParameterError("the plot and the compressed picture need different names")
    picture = images.Picture.read(source)
    source_bytes, raw_bytes = source.expanduser().stat().st_size, picture.pixels.nbytes
    compressed = images.compress(picture, components, patch=patch, psnr=psnr)
    if plot:
        images.comparison_sheet(picture, compressed).write(plot)
    compressed.save(out)
    size, quality = out.expanduser().stat().st_size, picture.psnr(compressed.restore())
    ratio = raw_bytes / max(size, 1)
    if as_json:
        sizes = {
            "bytes": size,
            "raw_bytes": raw_bytes,
            "source_bytes": source_bytes,
            "ratio": ratio,
        }
        output.show_json(
            {"components": compressed.components, "patch": patch, "psnr": quality, **sizes}
        )
    else:
        output.say(
            f"{compressed.components} components of {patch} x {patch}, PSNR {quality:.2f} dB"
        )
        output.say(
            f"{size:,} bytes, basis included: ratio {ratio:.1f} to the {raw_bytes:,} bytes of raw "
            f"pixels ({source.name} has {source_bytes:,})"
        )


@app.command()
def restore(
    source: Source, out: Target, as_json: output.AsJson = False, overwrite: output.Overwrite = False
) -> None:
    """Write a compressed picture as PNG, or in the format that OUT's suffix names."""
    output.guard(out, source, overwrite=overwrite)
    compressed = load_kind(source, "image")
    compressed.restore().write(out)
    output.note(f"Wrote {out}")
    if as_json:
        output.show_json({"path": out, "shape": compressed.shape})
