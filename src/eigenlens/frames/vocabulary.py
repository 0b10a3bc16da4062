"""The names and words that say what a column, a row or a cell is. Every such list is here."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

#: A header that marks identifiers wherever it stands: id, sample_id, PatientID.
ID_SUFFIX = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|serial(?:[\W_]?(?:n[or]\.?|number))?)"
    r"|(?:sample|subject|patient|user)id)|.*[a-z]I[Dd]"
)

#: A header that marks identifiers in the first column. NO, in capitals, is a gas.
ID_LIKE = re.compile(
    rf"{ID_SUFFIX.pattern}|[Nn][or]\.?|#|(?i:id[\W_].*|index|idx|key|name|unnamed: 0|row[\W_]?names"
    r"|(?:sample|specimen|subject|patient|participant|individual|case|obs|observation|record|row"
    r"|run|item|serial|barcode|accession|batch|lot)(?:[\W_]?(?:no\.?|nr|num|number|name|code|#))?)"
)

UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/].*|[kcdmµμunMG]?(?:g|m|[lL]|s|mol|M|V|W|Pa|Hz|bar)[23²³]?"
    r"|(?i:pp[mb]|units?|min|h|deg ?[CF]?|rpm|a\.?u\.?|counts?|years?|days?|eur|usd)"
)

#: Joins a column's name to a description of it from another row of the header.
DESCRIBED = " | "

_IN_UNITS = r"(?:[\W_]*[(\[].*[)\]]|[ _.,/]+(?:in )?(?:[mnuµ]?[sm]|sec|min|h|cm-1|1/cm|ev|hz))?"

# Numbers that describe a feature in omics tables, and would otherwise pass for a sample.
_ANNOTATION_NAME = re.compile(
    r"(?i)((row|average|avg|mean|exact|calc|reference|precursor|gene|sequence|exon)[ _.]*)?"
    r"(m[/._]?z(med|min|max)?|mass|rt(med|min|max)?|retention[ _.]?(time|index)|ri|charge|length"
    r"|chr|chromosome|start|end|pos|position|entrez.*|score|mol(ecular)?[ _.]*weight|mw|fill %|gc"
    r"|npeaks|basemean|lfcse|log2?[ _.]?(fc|cpm|fold[ _.]?change)|[pq][ _.-]?val(ue)?|padj|fdr"
    rf"|pubchem.*|tax(onomy)?[ _.]?id){_IN_UNITS}"
)

#: A first column that says where on a spectrum or a curve each row lies.
AXIS_NAME = re.compile(
    r"(?i)(wave[ _.]?(length|number)s?|wl|lambda|nm|cm-1|1/cm|raman[ _.]?shift|chemical[ _.]?shift"
    rf"|ppm|m/?z|2[ _.-]?theta|freq(uency)?|channel|pixel){_IN_UNITS}"
)

# What a family of columns may hold for each sample.
_QUANTITY_WORDS = frozenset(
    {"intensity", "lfq", "ibaq", "peptides", "abundance", "abundances", "ratio", "coverage"}
    | {"count", "counts", "reads", "tpm", "fpkm", "rpkm", "cpm", "area", "height", "signal"}
    | {"pval", "pvalue", "quantity", "spectral", "psms", "unique", "razor", "normalized", "rt"}
    | {"corrected", "reporter", "total", "maxlfq", "scaled", "grouped"}
)
#: The families that their programs offer for comparing samples.
PREFERRED = re.compile(r"(?i)lfq|corrected|area|normali[sz]ed")

#: In a long table, the column of numbers, and the column that says what they measure.
VALUE_NAME = re.compile(r"(?i)(obs|data|result|measured)?[ _.]?(values?|valor|valeur|wert)|result")
VARIABLE_NAME = re.compile(
    r"(?i)variable|indicator|parameter|analyte|measure|feature|metric|series|element|gene|tag"
)

# Dates are often stored as numbers: 45292, 20240101.
DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datum|date[\W_]?time|timestamp)")

#: Whole numbers under these names are IDs or classes. Measuring a class leaks the answer.
SURE_CODE = re.compile(
    rf"{ID_SUFFIX.pattern}|.*[a-z]Code|[FI]ID|(?i:labels?|class|class[\W_]?labels?|sex|gender"
    r"|phenotype|batch|(.*[\W_])?(code|flag)|zip|(zip|post|bar)code|fips)"
)

# Under these, they are if they number a few levels.
_CODE_NAME = re.compile(
    r"(?i)(year|yr|month|quarter|qtr|season|sex|gender|race|group|grp|treatment|trt|arm|block|rep"
    r"|replicate|plot|litter|cage|type|region|state|district|county|country|city|firm|school"
    r"|cent(er|re)|cluster|category|species|strain|variety|cultivar|zip|cohort|condition|pat|mat"
    r"|anomaly|outlier|fault|failure|defect|attack|fraud|change[\W_]?point|target|outcome|status"
    r"|diagnosis)([\W_]?(no|nr|num|number|type))?|.*code|(.*[\W_])?qc"
    r"|(.*[\W_]|.*(?-i:[a-z](?=[A-Z])))(replicate|group|treatment|condition|type|category|class)"
)
_CLOCK_NAME = re.compile(
    r"t|(?i:((elapsed|unix|epoch)[\W_]?)?time|epoch|year|yr|day|week|month|period|date|datetime"
    rf"|timestamp){_IN_UNITS}"
)


class CalendarPart(NamedTuple):
    """The values that a part of a date takes, and whether its name tells without the others."""

    low: int
    high: int
    alone: bool


YEAR = CalendarPart(0, 2200, True)
_CALENDAR = {
    r"year|yr|yyyy|jahr|ann[ée]e|año": YEAR,
    r"month|mnth|monat|mois": CalendarPart(0, 12, True),
    r"quarter|qtr": CalendarPart(1, 4, True),
    r"week[\W_]?day|day[\W_]?of[\W_]?(the[\W_]?)?week": CalendarPart(0, 7, True),
    r"day|doy|day[\W_]?of[\W_]?(year|month)|j(ulian[\W_]?)?day": CalendarPart(0, 366, True),
    r"week": CalendarPart(0, 53, True),
    r"hour": CalendarPart(0, 24, True),
    r"minute": CalendarPart(0, 59, True),
    r"yy|mo|mon|mm|dd|dy|hh|hr|mn|min|ss|sec|second": CalendarPart(0, 2200, False),
}
_CALENDAR_NAME = re.compile("(?i)" + "|".join(f"(?P<p{n}>{x})" for n, x in enumerate(_CALENDAR)))

#: A row that may add up or average the others.
TOTAL_NAME = re.compile(
    r"(?i)((grand )?totals?|totaal|totale|sum|summe|gesamt|insgesamt|mean|average|avg):?"
)
#: Any statistic of the other rows or columns.
SUMMARY_NAME = re.compile(
    rf"{TOTAL_NAME.pattern}|(median|min(imum)?|max(imum)?|s\.?d\.?|std|st[d. ]*dev\.?|sem|%? ?rsd"
    r"|cv|count|variance|standard deviation):?"
)
#: Rows in which counting programs tally the reads that belong to no feature.
TALLY_NAME = re.compile(r"__[A-Za-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)|UNMAPPED")

#: A line that ends a table, or starts its footnotes.
END_LINE = re.compile(r"(?i)[^\w\s(+.-].*|-{3}.*|(end|eof|copyright)\b.*|\w+( \w+)?: ?.*")

#: Numbers that loggers, surveys and models write in place of a missing one.
MISSING_CODE = re.compile(
    r"-9|-?99+(\.9+)?|-?99+[78]|-[67]999+|-(666|777|888)\d?|-3276[78]|32767|65535"
    r"|-?(1|9\.9\d*|3\.40\d*|1\.79\d*)e\+(20|3\d+)"
)

#: Spellings of a missing value, in lower case.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n"}
    | {"none", "nil", "missing", "?", ".", "-", "--", "---", "–", "—"}
    | {":", "..", "...", "…"}
)

# Among labels these are levels: no treatment, the minus strand.
LEVEL_WORDS = frozenset({"none", "nil", "-"})

# Words in a column's name that mark it as a batch, whose numbers are only labels; and words that
# mark when a sample was measured.
_BATCH_WORDS = frozenset(
    [
        "batch",
        "plate",
        "lane",
        "lot",
        "run",
        "flowcell",
        "chip",
        "slide",
        "site",
        "lab",
        "operator",
        "instrument",
        "machine",
    ]
)

_SEQUENCE_WORDS = frozenset(["order", "injection", "sequence", "date", "timestamp", "acquisition"])

_ID_WORDS = frozenset({"id", "sampleid", "barcode"})

_NUMBER_WORDS = frozenset({"id", "no", "nr", "num", "number"})

_SUBJECT_WORDS = frozenset({"subject", "patient", "participant", "donor", "individual", "mouse"})

#: What pandas calls an index without a name, in Parquet and after a round trip through CSV.
UNNAMED = frozenset({"__index_level_0__", "Unnamed: 0"})


def plain_name(name: str) -> str:
    """A column's name without its description."""
    return name.partition(DESCRIBED)[0]


def _any_of(*patterns: re.Pattern[str]) -> re.Pattern[str]:
    """One pattern is several times as fast as many, which counts in a table of genes."""
    scoped = (re.sub(r"^\(\?i\)(.*)", r"(?i:\1)", each.pattern) for each in patterns)
    return re.compile("|".join(scoped))


_CODE_WORDS = "|".join(sorted(_BATCH_WORDS | _SUBJECT_WORDS | _NUMBER_WORDS))
_MAY_NAME_CODES = _any_of(
    *(SURE_CODE, ID_LIKE, DATE_NAME, _CLOCK_NAME, _CALENDAR_NAME, _CODE_NAME),
    re.compile(rf"(?i)([^a-z]*({_CODE_WORDS})){{1,3}}[^a-z]*"),
)


def may_name_codes(name: str) -> bool:
    """Whether the numbers under this name need a look before they are measured."""
    stem = name.rstrip("0123456789")  # Thousands of names may differ only in their number.
    return _may_name_codes(name if stem == name or stem.endswith("-") else f"{stem}0")


@lru_cache(64)
def _may_name_codes(name: str) -> bool:
    return bool(_MAY_NAME_CODES.fullmatch(name))


def calendar_part(name: str) -> CalendarPart | None:
    """The part of a date that a column is named after, if any."""
    match = _CALENDAR_NAME.fullmatch(name)
    return match and list(_CALENDAR.values())[int(str(match.lastgroup)[1:])]


def names_an_annotation(name: str) -> bool:
    """Whether a column beside the samples describes the features, or sums the samples up."""
    return any(x.fullmatch(name) for x in (_ANNOTATION_NAME, AXIS_NAME, SUMMARY_NAME, _CLOCK_NAME))


def quantities(name: str) -> set[str]:
    """The words in a name that say what was measured."""
    return set(re.findall("[a-z]+", name.lower())) & _QUANTITY_WORDS


def names_a_quantity(name: str) -> bool:
    """Whether a part of a name says what was measured, and not on which sample."""
    return bool(quantities(name) - {"total", "rt", "unique"})


def names_a_code(name: Any) -> bool:
    """Whether whole numbers under this name are a year, a batch or the code of a category."""
    return bool(_CODE_NAME.fullmatch(str(name))) or names_a_batch(name) or names_a_subject(name)


def names_a_clock(name: Any) -> bool:
    """Whether a column is called ``time``, ``year`` or the like."""
    return bool(_CLOCK_NAME.fullmatch(str(name)))


def names_a_subject(name: Any) -> bool:
    """Whether a column is called ``subject``, ``patient_id`` or the like."""
    return len(words := _words(name) - _NUMBER_WORDS) == 1 and words <= _SUBJECT_WORDS


def names_an_id(name: Any) -> bool:
    """Whether a metadata column identifies samples, so that its numbers are only labels."""
    words = _words(name)
    return (bool(words & _ID_WORDS) or words == {"sample"}) and not names_technical(name)


def names_technical(name: Any) -> bool:
    """Whether a column records a batch, or when a sample was measured."""
    return bool(_words(name) & (_BATCH_WORDS | _SEQUENCE_WORDS))


def names_a_batch(name: Any) -> bool:
    """Whether a column is called ``batch``, ``plate_no`` or the like, and nothing more."""
    words = _words(name)
    return bool(words & _BATCH_WORDS) and words <= _BATCH_WORDS | _NUMBER_WORDS


def _words(name: Any) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))}
