import numpy as np
from browser import HOSTILE, opened

import covary
from covary import plot
from covary.plot.style import shortened, text
from covary.reporting.building import ROOMS, simulate_building

TEXTS = "nodes => nodes.map(node => node.textContent)"


def test_a_report_is_offline_zooms_and_keeps_names_as_text(tmp_path):
    names = dict(zip([ROOMS[j] for j in (2, 6, 4, 8, 0, 5)], HOSTILE, strict=True))
    covary.report(
        simulate_building()[0].rename(names), path := tmp_path / "r.html", title=HOSTILE[0]
    )
    with opened(path) as page:
        assert page.title() == page.inner_text("h1") == HOSTILE[0]
        assert page.eval_on_selector_all("h2", TEXTS) == [
            *("Data health", "Score over time", "Events", "Levels"),
            *("Links", "Gaps", "Main patterns"),
        ]
        assert f"{HOSTILE[0]} read" in page.inner_text(".verdict")
        assert set(HOSTILE) <= set(page.eval_on_selector_all("td", TEXTS))
        assert {shortened(name) for name in HOSTILE} <= set(
            page.eval_on_selector_all(".ytick text", TEXTS)
        )
        assert page.locator("img, a[href='page.html'], svg text a").count() == 0
        assert page.locator(".figure").count() == page.locator(".js-plotly-plot").count() > 10
        assert page.locator(".modebar-btn[data-title*='hare']").count() == 0
        assert page.evaluate("document.body.scrollWidth <= innerWidth")

        timeline = page.locator("#section-1 .figure")
        timeline.scroll_into_view_if_needed()
        box = timeline.locator(".nsewdrag").first.bounding_box()
        spike = timeline.locator(".textpoint text").first.bounding_box()
        y = box["y"] + box["height"] / 2
        page.mouse.move(spike["x"] - 15, y)
        page.mouse.down()
        page.mouse.move(spike["x"] + 25, y, steps=3)
        page.mouse.up()
        first, last = timeline.evaluate("box => box.layout.xaxis.range")
        assert "2026-03-05" < first < "2026-03-06 06:30" < last < "2026-03-08"


def test_names_stay_text_in_every_figure_and_its_hover_labels(tmp_path):
    gaussian = covary.Gaussian(np.zeros(6), 0.5 + np.eye(6), HOSTILE)
    rows = gaussian.sample(60, seed=0)
    pca = covary.pca(dict(zip(HOSTILE, rows.T, strict=True)), 2)
    figures = {
        HOSTILE[1]: plot.correlation(gaussian),
        "network": plot.network(gaussian),
        "loadings": plot.loadings(pca),
        "scores": plot.scores(rows, HOSTILE * 10),
        "density": plot.density(gaussian, HOSTILE[2:4]),
        "ellipses": plot.ellipses(gaussian, rows),
        "numbered": plot.correlation(covary.Gaussian(np.zeros(3), np.eye(3), [2, 0, 1])),
    }
    plot.write_page(path := tmp_path / "page.html", figures)
    with opened(path) as page:
        assert page.eval_on_selector_all("h2", TEXTS) == list(figures)
        assert page.locator("img, svg text a").count() == 0
        assert set(page.eval_on_selector_all(".xtitle, .ytitle", TEXTS)) >= set(HOSTILE[:4])
        assert set(page.eval_on_selector_all(".legendtext", TEXTS)) >= set(HOSTILE[1:])
        # Names that look like positions must still label their own rows.
        ticks = page.locator(".figure").last.locator(".ytick text").all()
        ticks.sort(key=lambda tick: tick.bounding_box()["y"])
        assert [tick.text_content() for tick in ticks] == ["2", "0", "1"]

        *lines, _, dots = figures["network"].data
        dot = dots.hovertext.index(text(HOSTILE[3]))
        points = [
            {"xval": 3, "yval": 3},
            [{"curveNumber": len(lines) + 1, "pointNumber": dot}],
            [{"curveNumber": 0, "pointNumber": 3}],
        ]
        for box, point in zip(page.locator(".figure").all(), points, strict=False):
            box.evaluate("(box, point) => Plotly.Fx.hover(box, point)", point)
            assert HOSTILE[3] in box.locator(".hovertext").text_content()
