"""A table gives the same numbers however it is laid out."""

import gzip
import random

import numpy as np
import pytest

import covary
from covary.errors import CovaryError, FileError

ROWS = [[21.5, 1040.0, -3.25], [22.0, 980.5, 4.0], [19.75, 1001.0, 0.5], [20.5, 12345.5, -1.0]]
BODY = "21.5,1040,-3.25\n22,980.5,4\n19.75,1001,0.5\n20.5,12345.5,-1\n"
CLEAN = "a,b,c\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(pattern, text=CLEAN):
    return "".join(pattern.format(line) + "\n" for line in text.splitlines())


def each_cell(pattern, text=CLEAN):
    return "\n".join(",".join(map(pattern.format, row.split(","))) for row in text.splitlines())


TWINS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2),
    "bom": "\ufeff" + CLEAN,
    "no last line end": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "spaces": each_line("   {}", CLEAN.replace(",", "    ")),
    "spaces and a rule": CLEAN.replace(",", " ").replace("c\n", "c\n---- ---- ----\n"),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": each_cell('"{}"').replace(".", ","),
    "thousands points": EUROPEAN.replace("1040", "1.040").replace("12345", "12.345"),
    "thousands commas": CLEAN.replace("1040", '"1,040"').replace("12345.5", '"12,345.5"'),
    "thousands spaces": EUROPEAN.replace("1040", "1\u00a0040").replace("12345", "12 345"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "accounting minus": CLEAN.replace("-3.25", "(3.25)").replace("-1", "1-"),
    "fortran exponent": CLEAN.replace("1040", "1.04D+03"),
    "units in cells": "a,b,c\n" + each_cell("{} °C", BODY),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Plant export\n\n" + CLEAN,
    "padded title": "Plant export,,\n,,\n" + CLEAN,
    "details": "Site,North\nSerial,12345\nInterval,10\n\n" + CLEAN,
    "padded details": "Site,North,\nSerial,12345,\n,,\n" + CLEAN,
    "comments": "# made by a logger, v2\n" + CLEAN.replace("22,", "# restart, 2\n22,"),
    "commented header": "# " + CLEAN,
    "units row": "a,b,c\n°C,ppm,m/s\n" + BODY,
    "bracketed units": "a,b,c\n[deg],[-],[furlong]\n" + BODY,
    "units in words": "a,b,c\nCelsius,litres per hour,furlongs\n" + BODY,
    "wide details": "TOA5,Station,CR1000,123,Std,CPU,12\n" + CLEAN,
    "markdown": each_line("|{}|", CLEAN.replace(",", "|")).replace("c|\n", "c|\n|---|---|---|\n"),
    "group row": "Inside,,Outside\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "trailing separator": each_line("{},"),
    "trailing separator below": "a,b,c\n" + each_line("{},", BODY),
    "empty first column": each_line(",{}"),
    "empty middle column": CLEAN.replace(",", ",,"),
    "padded": each_cell(" {} "),
    "quoted": each_cell('"  {}"'),
    "quoted after a space": each_cell(' "{}"'),
    "header again": CLEAN.replace("22,", "a,b,c\n22,"),
    "labelled total": CLEAN + "Total,15367,0.25\n",
    "empty rows below": CLEAN + ",,\r\n, ,\n",
    "quoted empty rows": each_cell('"{}"', each_line("{},x") + ",,,\n"),
    "a quote in a long title": "Plant export\n" * 25 + 'of 5" pipes\n' + CLEAN + "\n" * 25,
    "stray carriage return": CLEAN.replace("22,", "22\r,") + "\n# end\n",
    "section heading": CLEAN.replace("22,", "March\n22,"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "footer": CLEAN + "\nExported by the plant server\n",
    "row names from R": "a,b,c\n" + "".join(f'"{n}",{r}\n' for n, r in enumerate(BODY.split(), 1)),
    "index from pandas": ",a,b,c\n" + "".join(f"{n},{r}\n" for n, r in enumerate(BODY.split())),
    "inch marks": "a,b,c,pipe\n" + each_line('{},5" steel', BODY),
    "line breaks in labels": "a,b,c,note\n" + each_line('{},"one\n2,3"', BODY),
    "semicolons in labels": "a,b,c,tags\n" + each_line("{},x;y;z", BODY),
    "labels like a zlib stream": "k,a,b,c\n" + each_line("x^2,{}", BODY),
}


@pytest.mark.parametrize("twin", TWINS)
def test_same_numbers_as_the_clean_twin(saved, twin):
    path = saved(TWINS[twin])
    assert covary.scan(path).columns == ("a", "b", "c")
    assert covary.read(path)["a", "b", "c"].to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    "text", [BODY, "A title\n" + BODY, BODY.replace(",", " "), each_line("{},", BODY)]
)
def test_without_a_header_columns_are_numbered(saved, text):
    assert covary.scan(saved(text)).columns == (0, 1, 2)
    assert covary.read(saved(text)).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("0,1,2", ("0", "1", "2")),
        ("10m,20m,30m", ("10m", "20m", "30m")),
        ("depth,10,20", ("depth", "10", "20")),
        ("T,V,A", ("T", "V", "A")),
        ("a,a,", ("a", "a (2)", "column 3")),
        ("*,^a$,c", ("* (1)", "^a$ (2)", "c")),
        ("north,north,south\nt,rh,t", ("north t", "north rh", "south t")),
        ("north,,south\nt,rh,t", ("north t", "north rh", "south t")),
        ('"room\n1",b,c', ("room 1", "b", "c")),
    ],
)
def test_names(saved, header, names):
    frame = covary.read(saved(f"{header}\n{BODY}"))
    assert (tuple(frame.columns), frame.to_numpy().tolist()) == (names, ROWS)


def test_a_row_of_words_under_the_names_is_mentioned(saved):
    file = covary.scan(saved("a,b,c\nwarmup,warmup,warmup\n" + BODY))
    assert (file.columns, file.summary.notes) == (
        ("a", "b", "c"),
        ("The readings begin on line 3.",),
    )


def test_aligned_names_may_hold_spaces(saved):
    file = covary.scan(saved("room 1   room 2   hall\n" + BODY.replace(",", "   ")))
    assert file.columns == ("room 1", "room 2", "hall")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("x\n1.5\n\n2\n\n", [[1.5], [np.nan], [2]]),
        ("1.5\n2\n", [[1.5], [2]]),
        ("x,y\n1,5\n2,25\n", [[1, 5], [2, 25]]),
        ("x y\n1 500\n2 250\n", [[1, 500], [2, 250]]),
        ("x,y\n3,4\n", [[3, 4]]),
        ("x,y\n0,1\n0.5,4\n", [[0, 1], [0.5, 4]]),
        (
            "x,y\n,\nNA,2\n3,n/a\n#N/A,-\n5,1\n",
            [[np.nan] * 2, [np.nan, 2], [3, np.nan], [np.nan] * 2, [5, 1]],
        ),
        (",2\n3,4\n5,1\n", [[np.nan, 2], [3, 4], [5, 1]]),
        ("x,y\n1,2\n3,5\nNA,NA\n", [[1, 2], [3, 5], [np.nan] * 2]),
        ("x\n1\r2\n3\n", [[1], [2], [3]]),
        ("x,y,z\n1,2\n3,4,5\n6,7,8\n", [[1, 2, np.nan], [3, 4, 5], [6, 7, 8]]),
        ("x,on\n1.5,TRUE\n2.5,false\n", [[1.5, 1], [2.5, 0]]),
        ("x;y\n21,345;1,000\n22,101;2,500\n", [[21.345, 1], [22.101, 2.5]]),
    ],
)
def test_small_tables(saved, text, expected):
    np.testing.assert_array_equal(covary.read(saved(text)).to_numpy(), expected)


def test_totals_are_not_readings(saved):
    body = "".join(f"r{n},{n * n},{10 - n}.5\n" for n in range(1, 7))
    for totals in ("Total,91,42\n", ",91,42\n", "\nSum:,91,42\nAverage,15.2,7\n"):
        file = covary.scan(saved("name,a,b\n" + body + totals))
        assert file.rows == 6
        assert "totals" in str(file.summary)
    assert covary.scan(saved("day,a\n2024-01-01,1\n2024-01-02,4\n,5\n")).rows == 2
    assert covary.scan(saved("a,name\n1,x\n4,y\n5,Total of all\n")).rows == 2
    assert covary.scan(saved("stat,a\nmin,1\nmax,5\nmin,2\nmax,7\n")).rows == 4
    assert covary.scan(saved("city,a,b\nRome,1,2\nOslo,5,3\nNew York,,\n")).rows == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1001", "ERR"), r"line 4: 'ERR' in column 'b'.*--missing 'ERR'"),
        (CLEAN.replace("22,", "x22\n22,"), r"line 3: 'x22' in column 'a'"),
        ("a,b\nERR,1\n2,3\n4,5\n", r"line 2: 'ERR' in column 'a'"),
        ("a,b,c\nfoo,1,2\nfoo,bar,baz\n" + BODY, r"line 2: 'foo' in column 'a'"),
        (CLEAN.replace("1001", "12x"), r"line 4: '12x'"),
        (CLEAN.replace("1001", "inf"), r"line 4: column 'b' is inf.*--missing inf"),
        ('a,note\n1,"x\ny"\n2,z\nERR,z\n', r"line 5: 'ERR'"),
        (CLEAN.replace("980.5", "980,5"), r"line 3: there are 4 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", r"line 2: there are 4 cells"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", r"line 3: there are 2 cells"),
        ('a b c\n"x y" 2 3\n4   6\nz 8 9\n', r"line 3: there are 2 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', r"line 3: a quote"),
        ("a\tb\n1,234\t5\n2,345\t6\n", r"line 2: '1,234' in column 'a'.*--decimal"),
        ("a;b\n955;1\n1.046;2\n987;7\n", r"line 3: '1.046' in column 'a'.*--decimal"),
        ("a,°C\n1,2\n".encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        ("a,b\n", "no rows"),
        ("time,room 1,room 2\n", "no rows"),
        ("time;room 1;room 2\n", "no rows"),
        ("time\troom 1\troom 2\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_refusals_name_the_place_and_the_remedy(saved, text, message):
    with pytest.raises(FileError, match=message):
        covary.scan(saved(text))


def test_options_settle_what_the_file_cannot(saved):
    def first_column(text, **options):
        return covary.read(saved(text), **options).to_series().to_list()

    assert first_column("a,b\nERR,1\n2,3\n", missing="err") == [None, 2]
    assert first_column("a,b\ninf,1\n2,3\n", missing="inf") == [None, 2]
    assert first_column("a;b\n955;1\n1.046;2\n987;7\n", decimal=",") == [955, 1046, 987]
    assert first_column("a\tb\n1,234\t5\n2,345\t6\n", decimal=".") == [1234, 2345]
    assert first_column("5,2\n3,4\n", header=True) == [3]
    assert first_column("5,2\n3,4\n7,1\n", skip=1) == [3, 7]
    assert first_column("a:b\n3:4\n", separator=":") == [3]
    for encoding in ("cp1252", "utf-16"):
        assert (
            covary.scan(saved("a,°C\n1,2\n".encode(encoding)), encoding=encoding).columns[1] == "°C"
        )


def test_damaged_text_raises_only_our_errors(saved):
    pieces = [
        *',;\t| "\n\r#-.:/\0',
        "\ufeff",
        "é",
        "NA",
        "1e999",
        "2024-13-45",
        "Total",
        "sep=",
        "9" * 30,
    ]
    texts = [text for text in TWINS.values() if isinstance(text, str)]
    texts += ["Date;Time;x\n13/01/2024;10:00;1,5\n14/01/2024;11:00;-200\n"] * 10
    texts += ["year,month,day,x\n2024,1,31,1\n2024,2,1,2\n", "timestamp,x\n1700000000,1\n"] * 5
    random_ = random.Random(0)
    outcomes = set()
    for _ in range(200):
        text = random_.choice(texts)
        for _ in range(random_.randint(1, 6)):
            at = random_.randrange(len(text) + 1)
            text = text[:at] + random_.choice(pieces) + text[at + random_.choice([0, 1, 9]) :]
        try:
            file = covary.scan(saved(text))
            assert sum(map(len, file.batches())) == sum(map(len, file.batches(as_written=True)))
            outcomes.add("read")
        except CovaryError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("name,h,w\nAnn,160,55\nBob,180,80\nCy,170,66\nMax,175,70\n", 4),
        ("name,h,w\nAnn,160,55\nBob,180,80\nCy,170,66\nMax,180,80\n", 3),
        ("test,a,b\nAlbumin,1.6,5.5\nUrea,1.8,8\nTotal protein,1.75,7.0\n", 3),
        ("a,b,note\n1.5,2,\n2.5,3,\n3.1,4.2,\n2.2,3.3,max\n", 4),
        ("hip,a,b\nTotal,1,2\nPartial,2,5\nTotal,4,1\nPartial,2,2\n", 4),
        ("site,a,b\nx,1,5\ny,2,5\n,3,5\n", 3),
        ("grade,a,b\nGood,1,2\nAverage,2,5\nPoor,4,1\n", 3),
        ("site,a,b\nx,1,2\ny,2,5\nSubtotal,3,7\nz,4,1\nw,2,2\nSubtotal,6,3\nTotal,9,10\n", 4),
        ("site,a,b\nTotal,9,10\nx,1,2\ny,2,5\nz,4,1\nw,2,2\n", 4),
        ("site,a,b\nx,1,2\ny,2,5\nz,4,1\nw,2,2\nAll sites,9,10\n", 4),
        ("site,a,b\nx,1,2\ny,2,5\nz,1,1\nMean,1.3,2.7\n", 3),
        ("day,kWh,t\n2024-01-01,1,20\n2024-01-02,4,21\n2024-01-03,2,21\n,7,20.7\n", 3),
        ("day,a\n2024-01-01,1\n2024-01-02,4\nMonthly total,5\n", 2),
    ],
)
def test_totals_are_told_from_rows_with_similar_names(saved, text, rows):
    assert covary.scan(saved(text)).rows == rows


@pytest.mark.parametrize(
    ("header", "label"),
    [("305,101,204", ""), ("sample,305,101,204", "s,"), (",4000,3998,3996", "2024-01-01,")],
)
def test_room_numbers_and_wavenumbers_are_names(saved, rng, header, label):
    body = "".join(f"{label}{a},{b},{c}\n" for a, b, c in rng.normal(20, 1, (30, 3)).round(2))
    assert covary.scan(saved(f"{header}\n{body}")).columns == tuple(header.split(",")[-3:])
    first = ",".join([*header.split(",")[:-3], "21", "19", "20"])
    assert covary.scan(saved(f"{first}\n{body}")).rows == 31


def test_an_instruments_settings_are_not_readings(saved):
    settings = "Model,TBS1052\nVertical Scale,1,2\nVertical Offset,0,0\n"
    assert covary.read(saved(settings + CLEAN)).to_numpy().tolist() == ROWS


@pytest.mark.parametrize("units", ["Volts,Amps", "sec,N"])
def test_units_under_two_names(saved, units):
    assert covary.scan(saved(f"a,b\n{units}\n1.5,2\n0.5,1\n4,3\n")).columns == ("a", "b")


@pytest.mark.parametrize("cell", ["ERR", "ND", "<0.5"])
def test_a_failed_first_reading_is_not_taken_for_units(saved, cell):
    with pytest.raises(FileError, match=f"line 2: '{cell}' in column 'a'"):
        covary.scan(saved(f"id,a,b\ns1,{cell},{cell}\ns2,1.5,2\ns3,3,1\ns4,2,7\n"))


@pytest.mark.parametrize("mark", [",", ", ", ";", "\t", "|"])
def test_numbers_within_text_cells_do_not_make_spaces_the_separator(mark, tmp_path):
    rows = [("full name", "place"), ("Ann Lee", "room 1"), ("Bo Wu", "room 2"), ("Cy Ng", "room 5")]
    (path := tmp_path / "people.csv").write_text("".join(mark.join(row) + "\n" for row in rows))
    with pytest.raises(CovaryError, match="no numeric columns"):
        covary.fit(path)


def test_a_comma_within_labels_leaves_spaces_the_separator(tmp_path):
    (path := tmp_path / "people.txt").write_text("name x y\nLee,A 1.5 2\nWu,B 2.5 7\nNg,C 4.5 3\n")
    assert covary.scan(path).columns == ("x", "y")
