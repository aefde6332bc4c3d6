"""Maximum likelihood by EM, with a tenth of the cells missing at random."""

import numpy as np

import covary
from benchmarks.race import Contest, correlated_rows, race, scaled_error
from benchmarks.rscript import R

NORM_MOST_COLUMNS = 30


@race("EM, 10% gaps, 100k x 12", 5, rows=100_000, dim=12)
@race("EM, 10% gaps, 50k x 30", 5, rows=50_000, dim=30)
@race("EM, 10% gaps, 20k x 50", 100, rows=20_000, dim=50)
def em(rows, dim):
    table = correlated_rows(rows, dim)
    table[np.random.default_rng(1).random(table.shape) < 0.1] = np.nan
    peers = {
        "Amelia": R(
            "Amelia",
            'amelia(frame, m = 1, p2s = 0, boot.type = "none")',
            {"x": table},
            # Amelia reports standardised columns, sorted by their number of gaps.
            answer="back <- order(order(colSums(is.na(x))));"
            "cov2cor(result$covMatrices[back, back, 1])",
            setup="frame <- as.data.frame(x)",
        )
    }
    if dim <= NORM_MOST_COLUMNS:
        peers["norm"] = R(
            "norm",
            "s <- prelim.norm(x); getparam.norm(s, em.norm(s, showits = FALSE))",
            {"x": table},
            answer="cov2cor(result$sigma)",
        )
    # Both peers stop when their parameters move by less than 1e-4, far sooner than covary does.
    return Contest(lambda: covary.fit(table), peers, lambda g, r: scaled_error(g.corr, r), 1e-3)
