"""Files as instruments and programs write them give the matrix that was planted in them."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eigenlens as el
from tests.io.exports import COUNTS, DAYS, MATRIX, rows

TABS = {"mark": "\t"}
GENES = rows("g{}", COUNTS, **TABS)
TWO = np.arange(16) % 2

SAMPLES_IN_ROWS = {
    "pedigree codes": "FID IID PAT MAT SEX PHENOTYPE a b c d\n"
    + rows([f"F{n} I{n} 0 0 {1 + n % 2} {1 + n // 8}" for n in range(16)], mark=" "),
    "an answer flag that is never raised": "time,a,b,c,d,anomaly\n" + rows(DAYS, end="0.0"),
    "an answer flag": "time,a,b,c,d,anomaly\n" + rows(DAYS, end=TWO * 1.0),
    "parts of a date": "Year,Month,Day,Hour,Minute,a,b,c,d\n"
    + rows([f"2020,1,1,{n // 4},{n % 4 * 15}" for n in range(16)]),
    "a time of day after the date": "Year,DOY,MST,a,b,c,d\n"
    + rows([f"2020,9,{n + 40 * (n > 9) + 50}" for n in range(16)]),
    "serial numbers with gaps": "SEQN,a,b,c,d\n" + rows(np.arange(16) * 5 // 4 + 83732),
    "a replicate's number": "id,a,b,c,d,BioReplicate\n" + rows(end=TWO + 1),
    "a class that is sometimes a word": "id,a,b,c,d,label\n" + rows(end=["none yet", *TWO[1:]]),
    "a spreadsheet's days": "id,a,b,c,d,day\n" + rows(end=45_294 + np.arange(16) ** 2 % 11),
    "a row of codes": "date,a,b,c,d\nTransform:,5,5,2,6\n" + rows(DAYS),
    "facts above dates": ",a,b,c,d\nUnit,x,x,x,x\nMonth,3,3,3,3\nKind,y,y,y,y\nCount,9,9,9,9\n"
    "Source,z,z,z,z\n" + rows(DAYS),
    "a caption above years": ",a,b,c,d\nBoth sexes,,,,\n" + rows(range(2022, 2006, -1)),
    "years above footnotes": "GEO,a,b,c,d\nTIME,,,,\n"
    + rows(range(2003, 2019))
    + ",,,,\nSpecial value,,,,\n:,not available,,,\n",
    "a flag of many values": "id,a,b,c,d,Fill Flag\n" + rows(end=np.arange(16) % 5 * 14),
    "a logger's header": '"TOA5","Mast","CR1000","1","OS","Table"\n"TIMESTAMP","RECORD","a","b","c"'
    ',"d"\n"TS","RN","V","C","C","%"\n"","","Min","Avg","Avg","Smp"\n'
    + rows([f'"{day}",{n}' for n, day in enumerate(DAYS)]),
    "trimmed empty cells": "id\ta\tb\tc\td\tsite\tnote\n"
    + rows(end=["x\ty", "x", *[""] * 14], **TABS),
    "word vectors with a quote": "16 4\n" + rows(['"', '"blue', *"cdefghijklmnop"], mark=" "),
    "quoted line ends": "id,a,b,c,d,text\n" + rows(end='"A ""{}"",\n\nand, 1,2,3\nmore"'),
    "a stray quote": "id,a,b,c,d,size\n" + rows(end=['"3 inch', *["big"] * 15]),
    "words that open and close a quote": rows(['"We', *"bcd", 'it,"', *"fghijklmnop"], mark=" "),
    "an inch mark that closes a stray quote": "id\ta\tb\tc\td\tsize\n"
    + rows(end=['"big', "small", '5"', *["big"] * 13], **TABS),
    "many settings": "".join(f"gain{n}={n * 37 % 99}\n" for n in range(24))
    + "id,a,b,c,d\n"
    + rows(),
    "a station's number in Chinese": "基站编号,a,b,c,d\n" + rows(36_902 + np.arange(16) ** 2 % 97),
    "an ID in camel case": "title,a,b,c,d,idCours\n" + rows(end=4_470_531 - np.arange(16) ** 3),
    "intervals": "id,a,b,c,d,bin\n" + rows(end='"[0.5, 1.5]"'),
    "a total in Korean": "구,a,b,c,d\n" + rows("합계", [MATRIX.sum(axis=0)]) + rows(),
    "days under an unknown name": "MESS_DATUM_WOZ,a,b,c,d\n" + rows([20240131, 20231201] * 8),
    "Unix times under an unknown name": "ts,a,b,c,d\n" + rows(1_700_000_000 + 60 * np.arange(16)),
    "prose between spaces": "Data of the column (a,b,c,d).\n(the last is late by 8 steps)\n\n"
    + rows("", mark=" "),
    "a cut-off and a count of OTUs": "label,Group,numOtus,a,b,c,d\n" + rows("0.03,S{},4"),
    "places on a plate": "Row,Column,a,b,c,d,cycle number\n"
    + rows([f"{n // 4},{n % 4}" for n in range(16)], end="1.000E+000"),
    "a counter after a margin": "\tPt\ta\tb\tc\td\n" + rows("\t{}", **TABS),
    "types under names that are numbers": "kind,400,402,404,406\nd,c,c,c,c\nclass\n" + rows("bone"),
    "settings between spaces": "place= 4410N , 9231W\nnote=\ndata=\n" + rows("", mark=" "),
    "a title between spaces": "Scan of site\n\n" + rows("", mark=" "),
    "a rule below the table": "id,a,b,c,d\n" + rows() + "__________\nby the office\n",
    "a year in a footnote": "land,age,a,b,c,d\n" + rows("Peru,x{}") + "© The office,2022,,,,\n",
    "numbered footnotes": "id,a,b,c,d\n" + rows() + "1 These are revised figures,,,,\n",
    "a median": "id,a,b,c,d\n" + rows() + rows("Median", [np.median(MATRIX, axis=0)]),
    "a weighted mean": "id,a,b,c,d\n" + rows() + rows("Mean", [MATRIX[:3].mean(axis=0)]),
    "subtotals under any name": "Census\nid,a,b,c,d\n"
    + rows("N{}", MATRIX[:9])
    + rows("North", [MATRIX[:9].sum(axis=0).round(2)])
    + rows("South", [MATRIX[9:].sum(axis=0).round(2)])
    + rows("S{}", MATRIX[9:]),
    "blocks under an unknown name": "Baum,a,b,c,d\n" + rows(np.arange(16) // 4 + 1),
    "a cycle under an unknown name": "id,a,b,c,d,Runde\n" + rows(end=np.arange(16) % 4 + 1),
    "years under an unknown name": "id,a,b,c,d,vuosi\n" + rows(end=np.arange(16) // 3 + 1990),
    "empty columns of one name": "id,a,b,c,d,note,note\n" + rows(end=","),
}
SAMPLES_IN_COLUMNS = {
    "tallies": "\ts1\ts2\ts3\ts4\n"
    + GENES
    + "__no_feature\t9\t8\t7\t9\n__too_low_aQual\t0\t1\t0\t2\n",
    "annotations": "Geneid\tChr\tStart\tEnd\tLength\ts1\ts2\ts3\ts4\n"
    + rows("g{0}\t1\t{0}1\t{0}9\t9", COUNTS, **TABS),
    "an axis": "wl,s1,s2,s3,s4\n" + rows((400 + 0.61 * np.arange(16)).round(2), COUNTS),
    "an end marker": "Date: today\n>>>Begin<<<\nx\ts1\ts2\ts3\ts4\n"
    + rows("40{:02}.5", COUNTS, **TABS)
    + ">>>End<<<\n",
    "declared counts": "#1.2\n16\t4\nName\tDescription\ts1\ts2\ts3\ts4\n"
    + rows("g{0}\t{0}7", COUNTS, **TABS),
}
WITH_CLASSES = {
    "above the header": ",Class,a,a,b,b,NA\n,Batch ID,1,1,1,1,Average\nID,Mz,s1,s2,s3,s4,a\n"
    + rows("{0},1{0}.5", COUNTS, end="7.5"),
    "beside a corner": ",,file,s1,s2,s3,s4\n,,box,7,7,8,8\n,,Class,a,a,b,b\nname,quant,key,,,,\n"
    + rows("g{0},1{0}.5,K", COUNTS),
    "in comments": '!Series_title\t"demo"\n\n!Sample_characteristics\t"Class: a"\t"Class: a"\t'
    '"Class: b"\t"Class: b"\n!table_begin\nID_REF\ts1\ts2\ts3\ts4\n' + GENES + "!table_end\n",
    "declared": "#1.3\n16\t4\t1\t1\nid\tquality\ts1\ts2\ts3\ts4\nClass\tna\ta\ta\tb\tb\n"
    + rows("g{0}\t{0}.5", COUNTS, **TABS),
}


@pytest.mark.parametrize("case", SAMPLES_IN_ROWS)
def test_only_the_measurements_are_measured(read, case):
    assert_array_equal(read(SAMPLES_IN_ROWS[case]).values, MATRIX)


@pytest.mark.parametrize("text", [*SAMPLES_IN_COLUMNS.values(), *WITH_CLASSES.values()])
def test_only_the_samples_are_turned(read, text):
    table = read(text, samples_in_columns=True)
    assert_array_equal(table.values, COUNTS.T)
    assert list(table.values.index) == ["s1", "s2", "s3", "s4"]


@pytest.mark.parametrize("case", WITH_CLASSES)
def test_header_rows_label_the_samples(read, case):
    assert list(read(WITH_CLASSES[case], samples_in_columns=True).labels["Class"]) == list("aabb")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Price,Close,Close,Low,Low\nTicker,A,B,A,B\nDate,,,,\n", ["Close A", "Low B"]),
        (",Old,Old,New,New\nDate,,,,\n,1990,2000,1990,2000\n", ["Old 1990", "New 2000"]),
        ("X,Close,X.1,Low,X.2\nDate,A,B,A,B\n", ["Close A", "Low B"]),
        (",Close,,Low,\nDate,A,B,A,B\n", ["Close A", "Low B"]),
        (
            "Date,Q1,Q2,Q3,Q4\nStart,Tea,Rain,Maps,Dogs\n{1},{2},{3},{4},{5}\n",
            ["Q1 | Tea", "Q4 | Dogs"],
        ),
        ("Date,a,b,c,d\nUnits,V,W,W,V\n[0],x_a,x_b,x_c,x_d\n", ["a | x_a", "d | x_d"]),
    ],
)
def test_a_header_of_several_rows_gives_joined_names(read, header, names):
    values = read(header + rows(DAYS)).values
    assert_array_equal(values, MATRIX)
    assert list(values.columns[[0, -1]]) == names


@pytest.mark.parametrize("name", ["school", "city", "time", "day", "class size", "per_month"])
def test_a_name_alone_makes_no_code(read, name):
    cells = np.array([412, 388, 975, 530] * 4) + np.arange(16)
    assert name in read(f"id,a,b,c,d,{name}\n" + rows(end=cells)).values


def test_samples_that_share_a_quantity_are_one_family(read):
    names = [f"Lab_{group}_rep{n}.mzML Peak area" for group in "AB" for n in (1, 2)]
    text = f"row ID,row m/z,{','.join(names)}\n" + rows("{0},1{0}.5", COUNTS)
    assert_array_equal(read(text, samples_in_columns=True).values, COUNTS.T)


def test_a_question_above_its_answers_tells_them_from_labels(read):
    table = read("RespondentID,Rank,,,,Seen\n,a,b,c,d,a\n" + rows("90{}", end="yes"))
    assert list(table.values) == ["Rank a", "Rank b", "Rank c", "Rank d"]
    assert table.values.index.name == "RespondentID"


def test_years_with_a_gap_are_names(read):
    years = [*range(1980, 1993), *range(1994, 1997)]
    table = read(rows("", [years, *(COUNTS.T % 7 * 900)]))
    assert list(table.values) == list(map(str, years))


@pytest.mark.parametrize(
    "names",
    [
        "1985,1993,2000,2005",
        "2017,2016,2015 *,2014",
        "2018,2019,2020,Median,2022,Change",
        "0,15,30,35,40,45,60,85",
    ],
)
def test_uneven_years_and_classes_are_names(read, names):
    matrix = np.hstack([MATRIX, MATRIX[::-1]])[:, : names.count(",") + 1].astype(int)
    values = read(f"land,{names}\n" + rows("Peru", matrix)).values
    assert list(values) == names.split(",")
    assert_array_equal(values, matrix)


def test_readings_near_2000_are_no_years(read):
    matrix = 2000 + COUNTS % 9
    assert_array_equal(read(rows("", matrix)).values, matrix)


@pytest.mark.parametrize("header", ["Welle,a,b,c,d\n", ""])
def test_a_long_smooth_first_column_is_an_axis_under_any_name(read, header):
    matrix, axis = np.tile(MATRIX, (8, 1)), (300 + 0.29 * np.arange(128)).round(2)
    assert_array_equal(read(header + rows(axis, matrix)).values, matrix)
    assert read(header + rows(np.sort(matrix[:, 0]), matrix)).values.shape == (128, 5)


def test_blocks_are_found_in_a_long_plain_table(read):
    matrix = np.tile(MATRIX, (8, 1))
    assert_array_equal(read("Baum,a,b,c,d\n" + rows(np.arange(128) // 16, matrix)).values, matrix)


def test_one_row_that_sums_a_few_neighbours_is_a_sample(read):
    matrix = MATRIX.copy()
    matrix[4] = (100 + matrix[:4]).sum(axis=0).round(2)
    matrix[:4] = (100 + matrix[:4]).round(2)
    assert_array_equal(read("id,a,b,c,d\n" + rows("pack{}", matrix)).values, matrix)


def test_a_total_that_is_a_level_is_kept(read):
    table = read("form,a,b,c,d\n" + rows(["free", "total"] * 8))
    assert_array_equal(table.values, MATRIX)


@pytest.mark.parametrize(("cell", "number"), [("- 7", -7), ("-7.5\u00a0%", -7.5)])
def test_a_spaced_sign_or_share_keeps_its_value(read, cell, number):
    table = read("id,a,b,c,d,e\n" + rows(end=[cell, *MATRIX[1:, 0]]), odd_cells="number")
    assert table.values["e"].iloc[0] == number


def test_a_row_that_is_nearly_empty_starts_no_second_table(read):
    text = "a,b,c,d,degree\n" + rows("", end="x")
    assert len(read(text + ",,,,none yet\n" + rows("", end="x")).values) == 33


def test_a_lone_column_of_counts_is_a_sample(read):
    table = read("feature,count\n" + rows(matrix=COUNTS[:, :1]), samples_in_columns=True)
    assert_array_equal(table.values, COUNTS[:, :1].T)


def test_ages_above_many_features_describe_the_samples(read):
    text = "Sample,s1,s2,s3,s4\nGroup,a,a,b,b\nAge,61,45,70,52\n"
    many = text + rows("g{}", counts := np.tile(COUNTS, (4, 1)))
    table = read(many, samples_in_columns=True)
    assert_array_equal(table.values, counts.T)
    assert table.labels.to_dict("list") == {"Group": list("aabb"), "Age": [61, 45, 70, 52]}
    assert "Age" in read(many, samples_in_columns=True, header_rows=2).values
    assert "Age" in read(text + rows("g{}", COUNTS), samples_in_columns=True).values


def test_a_growing_population_is_no_clock(read):
    people = 1_000_000_000 + 15_000_000 * np.arange(16)
    assert "China" in read("China,a,b,c,d\n" + rows(people)).values


def test_annotations_that_rank_like_the_samples_are_named_with_the_others(read):
    text = "id,AQ,CCS,s1,s2,s3,s4\n" + rows(
        [f"g{n},{n}.5,{n * 7 % 3}.5" for n in range(16)], COUNTS
    )
    with pytest.raises(el.InputError, match="pass --label AQ --label CCS,"):
        read(text, samples_in_columns=True)


def test_a_chosen_table_leaves_the_settings_above_it_behind(read):
    settings = "[Header]\n" + "".join(f"Setting {n}\t{n}\n" for n in range(60))
    peaks = "\n[Peaks]\nid\ta\tb\tc\td\n" + rows(matrix=MATRIX[:3], **TABS)
    assert_array_equal(read(settings + peaks + peaks, key="1").values, MATRIX[:3])


def test_a_narrow_table_below_a_wide_one_is_a_second_table_in_padded_rows(read):
    wide = np.tile(MATRIX, 2)
    text = "id,a,b,c,d,e,f,g,h\n" + rows(matrix=wide) + "Results,,,,,,,,\n"
    text += rows(matrix=MATRIX[:4, :2], end=",,,,,")
    with pytest.raises(el.InputError, match="--key 1"):
        read(text)
    assert_array_equal(read(text, key="1").values, wide)


def test_a_table_that_its_settings_outweigh_is_found_by_the_advice(read):
    text = "".join(f"Setting {n},{n}\n" for n in range(200)) + "id,a,b,c,d\n" + rows()
    with pytest.raises(el.InputError, match="pass --skip-rows 200"):
        read(text)
    assert_array_equal(read(text, skip_rows=200).values, MATRIX)


def test_a_sensor_that_starts_offline_does_not_pass_for_a_label(read):
    text = "a,b,c,d,flow\n" + rows("", end="Offline") * 500 + rows("", end="1.5") * 700
    with pytest.raises(el.InputError, match="--numeric flow --odd-cells missing, or --label flow"):
        read(text)
    assert read(text, numeric="flow", odd_cells="missing").values["flow"].count() == 16 * 700
    assert list(read(text, label="flow").labels) == ["flow"]


def test_another_encoding_is_read_once_it_is_named():
    data = ("样品,温度,湿度,压力,流量\n" + rows()).encode("gbk")
    assert "--encoding" in " ".join(el.read_table(io.BytesIO(data)).notes)
    assert el.read_table(io.BytesIO(data), encoding="gbk").values.columns[0] == "温度"


def test_settings_that_are_one_cell_short_are_no_header(read):
    text = "maker,Acme\nmodel,TH\ntime,temp,humidity\n" + rows(DAYS, MATRIX[:, :2])
    assert list(read(text).values) == ["temp", "humidity"]


def test_a_blank_is_a_sample(read):
    names = ",".join(f"{x}.mzML Peak area" for x in ["s1", "s2", "s3", "s4", "blank"])
    table = read(f"id,{names}\n" + rows("g{}", COUNTS, end=MATRIX[:, 0]), samples_in_columns=True)
    assert_array_equal(table.values, [*COUNTS.T, MATRIX[:, 0]])


@pytest.mark.parametrize(
    "spelling", ["{}.mzML Peak area", "LFQ intensity {}", "x/{}_sorted.bam", "{}fb"]
)
def test_what_all_names_share_does_not_stop_a_join(read, tmp_path, spelling):
    (tmp_path / "sheet.csv").write_text("sample,group\nb2,y\na1,w\nb1,x\na2,z\n")
    names = ",".join(map(spelling.format, ["a1", "a2", "b1", "b2"]))
    table = read(f"id,{names}\n{rows()}", samples_in_columns=True, metadata=tmp_path / "sheet.csv")
    assert list(table.labels["group"]) == list("wzxy")


def test_patterns_choose_before_any_cell_is_judged(read):
    text = "id,x a,x b,x c,x d,y 1\n" + rows(end=["oops", *range(-999, -984)])
    for options in {"columns": "x *"}, {"exclude": "y*"}:
        assert_array_equal(read(text, **options).values, MATRIX)


def test_a_pivot_keeps_what_describes_the_samples_and_the_variables(read):
    long = "site,lake,what,unit,n\nA,up,pH,x,7\nA,up,Ca,mg,3\nB,low,Ca,mg,4\n"
    table = read(long, pivot="site,what,n")
    assert_array_equal(table.values, [[7, 3], [np.nan, 4]])
    assert table.labels.to_dict() == {"lake": {"A": "up", "B": "low"}}
    assert table.annotations.to_dict() == {"unit": {"pH": "x", "Ca": "mg"}}


@pytest.mark.parametrize(("name", "ids"), [("sample", "{}"), ("wine", "W {}")])
def test_the_id_may_stand_in_the_last_column(read, name, ids):
    table = read(f"a,b,c,d,{name}\n" + rows("", end=ids))
    assert_array_equal(table.values, MATRIX)
    assert list(table.values.index) == [ids.format(row) for row in range(16)]


def test_a_few_rows_under_many_comments_keep_their_columns(read):
    assert_array_equal(read("# a remark\n" * 90 + "# id,a,b,c,d\n" + rows()).values, MATRIX)


def test_the_rows_of_a_header_can_be_counted(read):
    values = read("id,a,a,b,b\nrun,1,2,1,2\n" + rows(), header_rows=2).values
    assert_array_equal(values, MATRIX)
    assert list(values) == ["a 1", "a 2", "b 1", "b 2"]


def test_an_axis_may_be_given_in_two_units(read):
    waves, spectra = 14730.82 - 327.35 * np.arange(12), np.tile(MATRIX / 1000, 3)
    axes = rows(["Sample/cm-1", "Sample/nm"], [waves.round(2), (1e7 / waves).round(-2)], mark=";")
    values = read(axes + rows("honey {}", spectra, mark=";")).values
    assert_array_equal(values, spectra)
    assert values.columns[0] == "14730.82"


def test_an_axis_may_step_back_between_two_detectors(read):
    waves, spectra = np.r_[400:1000:2, 980:1580:2][:592] + 0.5, np.tile(COUNTS, (37, 1))
    assert_array_equal(read(rows(waves, spectra), samples_in_columns=True).values, spectra.T)
