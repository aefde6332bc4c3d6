"""The law of large numbers and the central limit theorem, for a skewed variable.

Run `python examples/limit_theorems.py [OUT.html]`. The variable is U^4 for a uniform U.
"""

import sys

import numpy as np
import plotly.graph_objects as go

import covary

MEAN, VARIANCE = 1 / 5, 1 / 9 - 1 / 25
BLUE, PALE_BLUE, RED, GREY, PALE_GREY = "#1f63b5", "#c6dbf2", "#c8372d", "#8a9199", "#eef0f2"


def figure(traces, **axes):
    legend = {"orientation": "h", "y": 1.12}
    layout = {"template": "plotly_white", "legend": legend, "height": 360, "margin": {"t": 40}}
    return go.Figure(traces, layout | axes)


def band(counts, intervals, name, colour):
    lower, upper = np.transpose(intervals)
    outline = {"x": np.r_[counts, counts[::-1]], "y": np.r_[lower, upper[::-1]]}
    return outline | {"name": name, "fill": "toself", "fillcolor": colour, "mode": "none"}


def large_numbers(rng):
    draws, counts = rng.random(100_000), np.geomspace(10, 100_000, 80).astype(int)
    estimates = [covary.bayes.expectation(draws[:n], lambda u: u**4) for n in counts]
    truth = {"color": RED, "dash": "dash"}
    traces = [
        band(counts, [e.hoeffding((0, 1)) for e in estimates], "95%, Hoeffding", PALE_GREY),
        band(counts, [e.interval() for e in estimates], "95%, central limit", PALE_BLUE),
        {"x": counts, "y": [e.mean for e in estimates], "name": "average", "line": {"color": BLUE}},
        {"x": counts[[0, -1]], "y": [MEAN] * 2, "name": "truth", "mode": "lines", "line": truth},
    ]
    return figure(traces, xaxis={"type": "log", "title": "values averaged"})


def central_limit(rng):
    edges = np.linspace(-4, 4, 81)
    middles, traces = (edges[1:] + edges[:-1]) / 2, []
    for count, colour in ((2, GREY), (10, RED), (100, BLUE)):
        averages = (rng.random((100_000, count)) ** 4).mean(axis=1)
        heights, _ = np.histogram(
            (averages - MEAN) / np.sqrt(VARIANCE / count), edges, density=True
        )
        line = {"color": colour, "shape": "hvh"}
        traces.append({"x": middles, "y": heights, "name": f"average of {count}", "line": line})
    normal, line = covary.Gaussian(0, 1).pdf(middles), {"color": "black", "dash": "dash"}
    traces.append({"x": middles, "y": normal, "name": "N(0, 1)", "line": line})
    axes = {"xaxis": {"title": "standard errors from the truth"}, "yaxis": {"title": "density"}}
    return figure(traces, **axes)


if __name__ == "__main__":
    rng, out = np.random.default_rng(0), sys.argv[1] if sys.argv[1:] else "limit_theorems.html"
    figures = {
        "The average settles on the truth": large_numbers(rng),
        "Its error becomes Gaussian": central_limit(rng),
    }
    covary.plot.write_page(out, figures, title="Limit theorems")
    print(f"Wrote {out}")
