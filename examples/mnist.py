"""Gaussians on handwritten digits.

    python examples/mnist.py t10k-images-idx3-ubyte.gz [-o mnist.html]

The file is MNIST's images, as IDX or as a CSV with 784 pixels and then the label in each row.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import plotly.express as px

import covary

SIDE = 28
PIXELS = SIDE * SIDE
SHOWN = 10
RIDGE = 0.01
PENALTY = 0.2


def read_digits(path: Path) -> np.ndarray:
    """One row of pixels for each image, from 0 to 1."""
    if ".csv" in path.suffixes:
        return covary.read(path).to_numpy()[:, :PIXELS] / 255
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content[:4] != b"\0\0\x08\x03":
        raise SystemExit(f"{path} is not an IDX file of images")
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, PIXELS) / 255


def picture(rows_of_images, **colors):
    """A grid, from a list of rows of flattened images."""
    grid = np.block([[image.reshape(SIDE, SIDE) for image in row] for row in rows_of_images])
    figure = px.imshow(
        grid, **(colors or {"color_continuous_scale": "gray_r", "range_color": (0, 1)})
    )
    figure.update_xaxes(visible=False).update_yaxes(visible=False)
    margin = {"l": 0, "r": 0, "t": 0, "b": 0}
    return figure.update_layout(
        height=100 * len(rows_of_images), margin=margin, coloraxis_showscale=False
    )


def pattern(gaussians):
    """Each precision's entries that are not zero, in black, side by side."""
    nonzero = np.hstack([gaussian.precision != 0 for gaussian in gaussians])
    figure = px.imshow(~nonzero, binary_string=True)
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit Gaussians to MNIST and draw what they know.")
    parser.add_argument("path", type=Path)
    parser.add_argument("-o", "--out", type=Path, default=Path("mnist.html"))
    options = parser.parse_args()
    digits = np.random.default_rng(0).permutation(read_digits(options.path))
    unseen, training = digits[:SHOWN], digits[SHOWN:]

    diagonal, full = covary.fit(training, "diagonal"), covary.fit(training)
    print(f"The full fit has rank {full.rank} of {PIXELS}, as some pixels never change.")
    # A new digit may ink such a pixel, which a singular fit holds to be impossible.
    ridged = covary.fit(training, ridge=RIDGE)
    sparse = covary.graphical_lasso(ridged, PENALTY)
    print(f"Ridge links {len(ridged.edges()):,} pairs, and the lasso {len(sparse.edges()):,}.")

    top = np.arange(PIXELS // 2)
    bottoms = ridged.condition(unseen[:, top], columns=top).mean
    hidden = np.hstack([unseen[:, top], np.full_like(bottoms, 0.15)])
    completed = np.hstack([unseen[:, top], bottoms])

    pixels = np.linspace(6, 22, SHOWN).astype(int) * (SIDE + 1)
    links = [(g.partial_corr - np.eye(PIXELS))[pixels] for g in (ridged, sparse)]
    figures = {
        "The mean digit, and each pixel's standard deviation": picture([[full.mean, full.std]]),
        "Samples from the diagonal fit (above) and the full fit": picture(
            [diagonal.sample(SHOWN, seed=0), full.sample(SHOWN, seed=0)]
        ),
        "New digits with the lower half hidden, completed by conditioning, and as written": picture(
            [hidden, completed, unseen]
        ),
        "The precision's pattern under ridge (left) and the graphical lasso": pattern(
            [ridged, sparse]
        ),
        "Ten pixels' partial correlations under ridge (above) and the graphical lasso": picture(
            links, color_continuous_scale="RdBu", range_color=(-0.2, 0.2)
        ),
    }
    covary.plot.write_page(options.out, figures, "Gaussians on handwritten digits")
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
