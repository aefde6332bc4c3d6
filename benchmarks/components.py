"""PCA of tables and of genotypes."""

import atexit
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import covary
from benchmarks.race import Contest, correlated_rows, race


def factor_rows(rows, dim, factors=30):
    """Factors of slowly falling strength, over noise."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((rows, dim))
    strengths = 1 / np.arange(1, factors + 1) ** 0.5
    table += rng.standard_normal((rows, factors)) * strengths @ rng.standard_normal((factors, dim))
    table += rng.uniform(-3, 3, dim)
    return table


def scikit_learn(table, count, solver, package="sklearn"):
    def call():
        module = __import__(f"{package}.decomposition", fromlist=["PCA"])
        return module.PCA(count, svd_solver=solver, random_state=0).fit(table).explained_variance_

    return call


@race("PCA 4M x 8", 4, rows=4_000_000, dim=8)
@race("PCA 1M x 32", 3, rows=1_000_000, dim=32)
def tall(rows, dim):
    table, count = correlated_rows(rows, dim), min(dim, 10)
    return Contest(
        lambda: covary.pca(table, count).variances,
        {
            "sklearn": scikit_learn(table, count, "covariance_eigh"),
            "oneDAL": scikit_learn(table, count, "covariance_eigh", "sklearnex"),
        },
    )


@race("PCA 250k x 128, against our own fit", 0.91, rows=250_000, dim=128)
@race("PCA 60k x 784, against our own fit", 0.91, rows=60_000, dim=784)
def as_quick_as_the_fit(rows, dim):
    table = correlated_rows(rows, dim)
    return Contest(
        lambda: covary.pca(table, 10),
        {
            "covary.fit": lambda: covary.fit(table, ddof=1),
        },
        error=lambda ours, fit: abs(ours.variances[0] / np.linalg.eigvalsh(fit.cov)[-1] - 1),
    )


@race("PCA 20k x 2000, k = 10", 2, rows=20_000, dim=2000)
@race("PCA 20k x 2000 of pure noise, k = 10", 2, rows=20_000, dim=2000, factors=0)
@race("PCA 500 x 50k, k = 10", 3, rows=500, dim=50_000)
def large(**shape):
    table = factor_rows(**shape)
    return Contest(
        lambda: covary.pca(table, 10).variances,
        {
            "sklearn ARPACK": scikit_learn(table, 10, "arpack"),
            "sklearn default": scikit_learn(table, 10, "auto"),
        },
    )


@race("PCA of a sparse 50k x 5k, k = 10", 2, rows=50_000, dim=5000)
def of_sparse(rows, dim):
    """Forty entries a row, in columns of unequal popularity, as words are."""
    rng, count = np.random.default_rng(0), 40 * rows
    places = rng.integers(rows, size=count), (dim * rng.random(count) ** 2).astype(int)
    matrix = csr_array((rng.exponential(size=count), places), shape=(rows, dim))
    return Contest(
        lambda: covary.pca(matrix, 10).variances,
        {"sklearn ARPACK": scikit_learn(matrix, 10, "arpack")},
    )


def write_populations(prefix, people, markers, populations):
    """Balding and Nichols' model with F = 0.05, and 1% missing calls."""
    rng = np.random.default_rng(0)
    home = rng.integers(populations, size=people)
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for _ in range(markers // 1000):
            common = rng.uniform(0.05, 0.95, (1000, 1))
            local = rng.beta(19 * common, 19 * (1 - common), (1000, populations))
            chances = (255 * local).astype(np.uint8).take(home, axis=1)
            draws = rng.integers(256, size=(2, *chances.shape), dtype=np.uint8) < chances
            codes = 2 * (draws[0] | draws[1]).view(np.uint8) + (draws[0] & draws[1])
            codes.put(rng.integers(codes.size, size=codes.size // 100), 1)
            bed.write(sum(codes[:, i::4] << 2 * i for i in range(4)).tobytes())
    prefix.with_suffix(".bim").write_text(
        "".join(f"1 rs{j} 0 {j + 1} A G\n" for j in range(markers))
    )
    prefix.with_suffix(".fam").write_text("".join(f"f{i} s{i} 0 0 0 -9\n" for i in range(people)))


@race("Genotype PCA, 10k x 50k, k = 10, 12 populations", 8, populations=12)
@race("Genotype PCA, 10k x 50k, k = 10, 4 populations", 8, populations=4)
def genotypes(populations):
    """Whole commands. Components past the populations are noise, which plink2 only approximates.

    Debian's plink2 uses the system's BLAS: install OpenBLAS, or the race flatters covary.
    """
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    write_populations(folder / "people", 10_000, 50_000, populations)

    def command(*words):
        subprocess.run([*words, "--out", "result"], cwd=folder, check=True, capture_output=True)
        return np.loadtxt(folder / "result.eigenval")[: populations - 1]

    return Contest(
        lambda: command(sys.executable, "-m", "covary", "pca", "people.bed", "-k", "10"),
        {"plink2 approx": lambda: command("plink2", "--bfile", "people", "--pca", "10", "approx")},
        tolerance=1e-4,
    )
