"""Packed genotypes against the same sums on a decoded matrix, and against plink2."""

import json
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary
from covary.cli import run
from covary.errors import CovaryError, DataError, FileError
from covary.genotypes import Sample, ancestry, plink, read_labels

GAP = -1
SIX_PEOPLE = np.array(
    [
        [0, 1, 2, 0, GAP],
        [1, GAP, 2, 0, 1],
        [2, 0, 2, 1, 2],
        [0, 2, 2, GAP, 0],
        [1, 1, 2, 2, 1],
        [2, 0, 2, 1, 1],
    ]
)
SIX_EIGENVALUES = [4.077173381187585, 1.446358264444353, 0.32659886657393233]


def write_bed(path, copies, markers=None, children=0):
    """`copies` is samples x markers; `markers` holds (chromosome, id, allele, allele)."""
    people, count = copies.shape
    codes = np.pad(np.array([3, 2, 0, 1], np.uint8)[copies.T], ((0, 0), (0, -people % 4)))
    packed = (codes.reshape(count, -1, 4) << np.arange(0, 8, 2)).sum(axis=2).astype(np.uint8)
    path.write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    markers = markers or [(1, f"rs{j}", "A", "G") for j in range(count)]
    lines = (f"{c}\t{name}\t0\t{j + 1}\t{a}\t{b}\n" for j, (c, name, a, b) in enumerate(markers))
    path.with_suffix(".bim").write_text("".join(lines))
    lines = (f"f{i} s{i} {'dad' if i < children else 0} 0 1 -9\n" for i in range(people))
    path.with_suffix(".fam").write_text("".join(lines))
    return path


def simulate(rng, people, markers, gaps=0.05):
    frequencies = rng.uniform(0.2, 0.8, (3, markers))[np.arange(people) % 3]
    return np.where(rng.random((people, markers)) < gaps, GAP, rng.binomial(2, frequencies))


def scaled(copies):
    values = np.where(copies == GAP, np.nan, copies)
    q = np.nanmean(values, axis=0) / 2
    kept = (q > 0) & (q < 1)
    return np.nan_to_num(
        (values - 2 * q)[:, kept] / np.sqrt(2 * q * (1 - q))[kept] / kept.sum() ** 0.5
    )


def test_gaps_and_a_marker_that_never_varies(tmp_path, capsys):
    bed = write_bed(tmp_path / "six.bed", SIX_PEOPLE)
    model = covary.pca(bed, 3)
    assert_allclose(model.variances, SIX_EIGENVALUES, rtol=1e-11)
    assert model.dropped == ("rs2",)
    assert run(["pca", str(bed), "-o", str(tmp_path / "out")]) == 0
    assert "do not vary: 'rs2'" in capsys.readouterr().err
    assert_allclose(np.loadtxt(tmp_path / "out.eigenval")[:3], SIX_EIGENVALUES, rtol=1e-11)


@pytest.mark.parametrize(
    ("people", "markers", "gaps"), [(33, 31, 0), (64, 96, 0.5), (531, 170, 0.02), (16_501, 13, 0.1)]
)
def test_against_the_decoded_matrix(people, markers, gaps, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(plink, "_BLOCK_MARKERS", 70)
    copies = simulate(rng, people, markers, gaps)
    model = covary.pca(write_bed(tmp_path / "a.bed", copies), 10)
    left, lengths, right = np.linalg.svd(scaled(copies), full_matrices=False)
    assert_allclose(model.variances, lengths[:10] ** 2, rtol=1e-9)
    assert_allclose(model.variance_ratio, lengths[:10] ** 2 / (lengths**2).sum(), rtol=1e-9)
    signs = np.sign((model.scores * left[:, :10]).sum(axis=0))
    assert_allclose(model.scores, left[:, :10] * signs, atol=1e-5)
    assert_allclose(model.components, right[:10] * signs[:, None], atol=1e-5)


def test_blocks_that_are_read_again_give_the_same_bits(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(plink, "_BLOCK_MARKERS", 70)
    bed = write_bed(tmp_path / "a.bed", simulate(rng, 50, 300, gaps=0.02))
    all_kept = covary.pca(bed, 3)
    monkeypatch.setattr("covary.genotypes.scaled._KEPT_GENOTYPES", 50 * 100)
    assert np.array_equal(covary.pca(bed, 3).scores, all_kept.scores)


@pytest.mark.parametrize("counted", ["rare", "common"])
def test_float32_sums_keep_their_digits_on_rare_variants(counted, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(ancestry, "_FEW_GENOTYPES", 0)
    copies = rng.binomial(2, 0.001, (3000, 300))
    copies = np.where(
        rng.random(copies.shape) < 0.01, GAP, copies if counted == "rare" else 2 - copies
    )
    model, matrix = covary.pca(write_bed(tmp_path / "a.bed", copies), 4), scaled(copies)
    residuals = matrix @ (matrix.T @ model.scores) / model.variances - model.scores
    assert np.linalg.norm(residuals, axis=0).max() < 1e-6
    assert_allclose(model.variances, np.linalg.eigvalsh(matrix.T @ matrix)[:-5:-1], rtol=1e-9)


def test_projection_matches_by_id_and_allele(tmp_path, rng):
    copies = simulate(rng, 45, 300)
    model = covary.pca(write_bed(tmp_path / "a.bed", copies), 3)
    order = rng.permutation(300)
    new, markers = copies[:2, order], []
    for place, j in enumerate(order):
        alleles = ["A", "G"]
        if j % 2:
            alleles.reverse()
            new[:, place] = np.where(new[:, place] == GAP, GAP, 2 - new[:, place])
        if not (new[:, place] > 0).any():
            alleles[0] = "0"
        markers.append((1, f"rs{j}", *alleles))
    strangers = [(1, "rs0", "A", "C"), (1, "novel", "A", "G")]
    bed = write_bed(tmp_path / "b.bed", np.pad(new, ((0, 0), (0, 2))), markers + strangers)
    assert model.project(bed).matched == 300
    assert_allclose(model.transform(bed), model.scores[:2], atol=1e-7)


def test_half_the_markers_do_not_halve_the_scores(tmp_path, rng):
    copies = simulate(rng, 60, 2000)
    model = covary.pca(write_bed(tmp_path / "a.bed", copies), 2)
    assert_allclose(
        model.transform(write_bed(tmp_path / "b.bed", copies[:, :1000])), model.scores, atol=0.03
    )
    with pytest.raises(DataError, match="shares 1 of"):
        model.transform(write_bed(tmp_path / "c.bed", copies[:, :1]))


def test_markers_without_ids_are_never_matched(tmp_path, rng):
    copies, nameless = simulate(rng, 30, 50), [(1, ".", "A", "G")] * 50
    model = covary.pca(write_bed(tmp_path / "a.bed", copies, nameless), 2)
    with pytest.raises(DataError, match="ids"):
        model.transform(write_bed(tmp_path / "b.bed", copies[:, ::-1], nameless))


def test_saving_and_pickling(tmp_path, saved_v1):
    bed = write_bed(tmp_path / "six.bed", SIX_PEOPLE)
    model = covary.pca(bed, 3)
    for copy in covary.load(saved_v1 / "genotype_pca.covary"), pickle.loads(pickle.dumps(model)):
        assert (copy.samples, copy.markers, copy.dropped) == (
            model.samples,
            model.markers,
            ("rs2",),
        )
        assert_allclose(copy.transform(bed), model.scores, atol=1e-12)
    assert "PC3" in model._repr_html_()


def assert_matches_plink2(bed, tmp_path):
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    command = ["plink2", "--bfile", bed.with_suffix(""), "--pca", "meanimpute", "--threads", "1"]
    subprocess.run([*command, "--out", tmp_path / "theirs"], check=True, capture_output=True)
    assert run(["pca", str(bed), "-o", str(tmp_path / "ours")]) == 0
    names = ("ours", "theirs")
    assert_allclose(*(np.loadtxt(tmp_path / f"{name}.eigenval") for name in names), rtol=1e-5)
    ours, theirs = (np.loadtxt(tmp_path / f"{name}.eigenvec", str, None, "\t") for name in names)
    assert (ours[0] == theirs[0]).all() and (ours[:, :2] == theirs[:, :2]).all()
    ours, theirs = ours[1:, 2:].astype(float), theirs[1:, 2:].astype(float)
    assert_allclose(ours, theirs * np.sign((ours * theirs).sum(axis=0)), atol=2e-6)


def test_hapmap_matches_plink2(data_dir, tmp_path):
    assert_matches_plink2(data_dir / "hapmap3" / "HM3_thinned_autosomal_overlap.bed", tmp_path)


def test_children_and_sex_chromosomes_are_treated_as_plink2_does(tmp_path, rng):
    chromosomes = np.repeat(["1", "X", "Y", "XY", "MT"], 60)
    markers = [(code, f"rs{j}", "A", "G") for j, code in enumerate(chromosomes)]
    bed = write_bed(tmp_path / "a.bed", simulate(rng, 90, 300), markers, children=20)
    assert_matches_plink2(bed, tmp_path)


def test_hapmap_continents_separate_and_project(data_dir, tmp_path, capsys):
    folder, out = data_dir / "hapmap3", tmp_path / "all"
    labels = folder / "relationships_w_pops_121708.txt"
    bed = folder / "HM3_thinned_autosomal_overlap.bed"
    assert run(["pca", str(bed), "-k", "2", "-o", str(out), "--labels", str(labels)]) == 0
    assert '"name":"YRI"' in out.with_suffix(".html").read_text()
    model = covary.load(out.with_suffix(".covary"))
    groups = np.array(read_labels(labels, model.samples))
    centres = {name: model.scores[groups == name].mean(axis=0) for name in ("CEU", "CHB", "YRI")}
    for name in centres:
        distances = [
            np.linalg.norm(model.scores[groups == name] - c, axis=1) for c in centres.values()
        ]
        assert {list(centres)[i] for i in np.argmin(distances, axis=0)} == {name}
    capsys.readouterr()
    arguments = ["--model", f"{out}.covary", "-o", str(tmp_path / "one"), "--json"]
    assert run(["pca", str(folder / "data_chr1.bed"), *arguments]) == 0
    assert json.loads(capsys.readouterr().out)["markers"] == 1119
    projected = np.loadtxt(tmp_path / "one.eigenvec", usecols=(2, 3))
    assert np.linalg.norm(projected - model.scores) < 0.3


@pytest.mark.parametrize(
    "text",
    [
        "s0 north\ns1 south\n",
        "id,group\ns1,south\ns0,north\n",
        "FID\tIID\tsex\tgroup\nf0\ts0\t1\tnorth\nf1\ts1\t2\tsouth\nother\ts0\t1\teast\n",
        "s0 1 north\ns1 2 south\n",
        "  s0   north \r\ns1  south\r\n",
        "s0\tnorth\t\ns1\tsouth\t\n",
        "s0\t1\tnorth\ns1\t2\tsouth\ns2\t1\t\n",
    ],
)
def test_label_files(text, tmp_path):
    (path := tmp_path / "labels").write_text(text)
    samples = [Sample(f"f{i}", f"s{i}") for i in range(3)]
    assert read_labels(path, samples) == ["north", "south", None]
    with pytest.raises(FileError, match="none of the samples"):
        read_labels(path, samples[2:])


def test_a_label_column_is_chosen_by_name(tmp_path):
    (path := tmp_path / "panel").write_text('sample,pop,sex\ns0,"Han, north",m\ns1,Luhya,f\n')
    samples = [Sample("f", "s1"), Sample("f", "s0")]
    assert read_labels(path, samples, "pop") == ["Luhya", "Han, north"]
    with pytest.raises(FileError, match=r"no column 'group'.*'pop'"):
        read_labels(path, samples, "group")


def test_new_samples_are_drawn_by_id_among_the_fitted_ones(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed(tmp_path / "a.bed", simulate(rng, 12, 90))
    assert run(["pca", "a", "-o", "old"]) == 0
    assert run(["pca", "a.fam", "--model", "old.covary", "-o", "new"]) == 0
    page = (tmp_path / "new.html").read_text()
    assert all(words in page for words in ('"name":"fitted"', '"name":"new"', '"s11"', "PC4 ("))


@pytest.mark.parametrize(("last", "left_out"), [("26", 20), ("chrX", 10), ("27", 0)])
def test_chromosome_23_is_x_only_in_humans(last, left_out, tmp_path, rng):
    chromosomes = np.repeat(["1", "23", last], 10)
    markers = [(code, f"rs{j}", "A", "G") for j, code in enumerate(chromosomes)]
    model = covary.pca(write_bed(tmp_path / "a.bed", simulate(rng, 30, 30), markers), 2)
    assert model.non_autosomal == left_out


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda old: b"abc" + old[3:], "magic number is 61 62 63"),
        (".bed", lambda old: b"\x6c\x1b\x00" + old[3:], "sample by sample"),
        (".bed", lambda old: old[:-1], "has 12 bytes, but the 5 markers .* need 13"),
        (".fam", lambda old: old * 2, "12 samples"),
        (".bim", lambda old: old + b"1 rs9\n", "line 6 .* has 2 fields"),
        (".bim", lambda old: b"", "is empty"),
    ],
)
def test_damage_is_explained(suffix, damage, message, tmp_path):
    bed = write_bed(tmp_path / "a.bed", SIX_PEOPLE)
    bed.with_suffix(suffix).write_bytes(damage(bed.with_suffix(suffix).read_bytes()))
    with pytest.raises(FileError, match=message):
        covary.pca(bed, 2)


def test_fuzzed_files_give_finite_answers_or_our_own_errors(tmp_path, rng):
    outcomes = set()
    for _ in range(400):
        copies = rng.integers(-1, 3, (rng.integers(1, 12), rng.integers(1, 9)))
        bed = write_bed(tmp_path / "a.bed", copies, children=rng.integers(12))
        victim = bed.with_suffix(rng.choice([".bed", ".bim", ".fam"]))
        content = bytearray(victim.read_bytes())
        start, length = rng.integers(len(content)), rng.integers(4)
        content[start : start + rng.choice([length, length, 0, 99])] = rng.bytes(length)
        victim.write_bytes(content)
        try:
            model = pickle.loads(pickle.dumps(covary.pca(bed)))
            assert_allclose(model.transform(bed)[:, 0], model.scores[:, 0], atol=1e-6)
            assert np.isfinite(model.components).all()
            outcomes.add(None)
        except CovaryError as error:
            outcomes.add(type(error))
    assert {None, FileError, DataError} <= outcomes
