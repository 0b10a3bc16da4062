"""The names and words that say what a column, a row or a cell is. Every such list is here."""

import re
from functools import lru_cache
from typing import Any

#: Joins a column's name to a description of it from another row of the header.
DESCRIBED = " | "
#: What pandas calls an index without a name, in Parquet and after a round trip through CSV.
UNNAMED = frozenset({"__index_level_0__", "Unnamed: 0"})
#: What R and pandas put in the blank cells of a header.
FILLER_NAME = re.compile(r"X(\.\d+)?|\.\.\.\d+|Unnamed: \d+")

#: A header that marks identifiers wherever it stands: id, sample_id, PatientID.
ID_SUFFIX = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|serial(?:[\W_]?(?:n[or]\.?|number))?)(?: \([a-z]{5,}\))?"
    r"|(?:sample|subject|patient|user)id)|.*[a-z]I[Dd]|id[A-Z][a-z].*|.*(?:编号|編號|番号|번호)"
)
#: A header that may mark identifiers. NO, in capitals, is a gas.
ID_LIKE = re.compile(
    rf"{ID_SUFFIX.pattern}|[Nn][or]\.?|#|(?i:id[\W_].*|index|idx|key|name|unnamed: 0|row[\W_]?names"
    r"|(?:sample|specimen|subject|patient|participant|individual|case|obs|observation|record|row"
    r"|run|item|serial|barcode|accession|batch|lot)(?:[\W_]?(?:no\.?|nr|num|number|name|code|#))?)"
)
#: Whole numbers under these names are IDs, classes or sizes. Measuring a class leaks the answer.
SURE_CODE = re.compile(
    rf"{ID_SUFFIX.pattern}|.*[a-z]Code|[FI]ID|(?i:labels?|class|class[\W_]?labels?|sex|gender"
    r"|phenotype|batch|(.*[\W_])?(code|flag)|zip|(zip|post|bar)code|fips|num(otus|asvs))"
    r"|(?i:(run|injection|std)[\W_]?order)|.*(代码|编码|コード|코드)"
)
# Under these, they are if they number a few levels.
_CODE_NAME = re.compile(
    r"(?i:(year|yr|month|quarter|qtr|season|race|group|grp|treatment|trt|arm|block|rep|replicate"
    r"|plot|litter|cage|type|region|state|district|county|country|city|firm|school|cent(er|re)"
    r"|cluster|category|species|strain|variety|cultivar|zip|cohort|condition|pat|mat|anomaly"
    r"|outlier|fault|failure|defect|attack|fraud|change[\W_]?point|target|outcome|status|row|col"
    r"|column|well|cycle|diagnosis)([\W_]?(no|nr|num|number|type|index))?|.*code|(.*[\W_])?qc"
    r"|.*[\W_](?-i:N[or]\.?)"
    r"|(.*[\W_\d]|.*(?-i:[a-z](?=[A-Z])))?(replicate|group|treatment|condition|type|category|sex"
    r"|gender)|(.*[\W_]|.*(?-i:[a-z](?=[A-Z])))class)"
)
_BATCHES = "batch|plate|lane|lot|run|flowcell|chip|slide|site|lab|operator|instrument|machine"
_NUMBER = r"(?:[\W_\d]*(?:id|no|nr|num|number))?[\W_\d]*"
_BATCH_NAME = re.compile(rf"(?i:(?:[\W_]*(?:{_BATCHES}))+{_NUMBER})")
_SUBJECT_NAME = re.compile(rf"(?i:(?:subject|patient|participant|donor|individual|mouse){_NUMBER})")
_TECHNICAL_WORD = re.compile(f"{_BATCHES}|order|injection|sequence|date|timestamp|acquisition")

_IN_UNITS = r"(?:[\W_]*[(\[].*[)\]]|[ _.,/]+(?:in )?(?:[mnuµ]?[sm]|sec|min|h|cm-1|1/cm|ev|hz))?"
#: Dates are often stored as numbers: 45292, 20240101.
DATE_NAME = re.compile(r"(?i:(.*[\W_])?(date|datum|date[\W_]?time|timestamp))")
_CLOCK_NAME = re.compile(
    r"t|(?i:((elapsed|unix|epoch)[\W_]?)?time|epoch|year|yr|day|week|month|period|date|datetime"
    rf"|timestamp){_IN_UNITS}"
)
#: Parts of a date whose names tell only in company.
SHORT_CALENDAR_NAME = re.compile(r"(?i:yy|mo|mon|mm|dd|dy|hh|hr|mn|min|ss|sec|second)")
# The highest value of each part of a date.
_CALENDAR = {
    r"year|yr|yyyy|jahr|ann[ée]e|a[ñn]n?o|jaar|rok|год|年[度份]?|[연년]도"
    rf"|{SHORT_CALENDAR_NAME.pattern}": 2200,
    r"month|mnth|monat|mois|m[eê]s|месяц|月份?|월": 12,
    r"quarter|qtr": 4,
    r"week[\W_]?day|day[\W_]?of[\W_]?(the[\W_]?)?week": 7,
    r"day|doy|day[\W_]?of[\W_]?(year|month)|j(ulian[\W_]?)?day": 366,
    r"week": 53,
    r"hour": 24,
    r"minute": 59,
}
_CODES = (SURE_CODE, ID_LIKE, DATE_NAME, _CLOCK_NAME, _CODE_NAME, _BATCH_NAME, _SUBJECT_NAME)
_ANY_CODE = re.compile(f"{'|'.join(x.pattern for x in _CODES)}|(?i:{'|'.join(_CALENDAR)})")

#: A first column that says where on a spectrum or a curve each row lies.
AXIS_NAME = re.compile(
    r"(?i)(wave[ _.]?(length|number)s?|wl|lambda|nm|cm-1|1/cm|raman[ _.]?shift|chemical[ _.]?shift"
    rf"|ppm|m/?z|2[ _.-]?theta|freq(uency)?|channel|pixel){_IN_UNITS}"
)
# Numbers that describe a feature in omics tables, and would otherwise pass for a sample.
_ANNOTATION_NAME = re.compile(
    r"(?i)((row|average|avg|mean|exact|calc|measured|reference|precursor|gene|sequence|exon)"
    r"[ _.]*)?(m[/._]?z(med|min|max)?|mass|rt(med|min|max)?|retention[ _.]?(time|index)|ri|charge"
    r"|chr|chromosome|start|end|pos|position|entrez.*|score|mol(ecular)?[ _.]*weight|mw|fill %|gc"
    r"|npeaks|basemean|lfcse|log2?[ _.]?(fc|cpm|fold[ _.]?change)|[pq][ _.-]?val(ue)?|padj|fdr"
    rf"|length|pubchem.*|tax(onomy)?[ _.]?id){_IN_UNITS}"
)
#: Numbers that describe a sample, in the rows above the features of an omics table.
TRAIT_NAME = re.compile(
    r"(?i)(age|bmi|(body[ _.]?)?weight|height|dose|time([ _.]?point)?"
    rf"|((injection|run)[ _.]?)?order){_IN_UNITS}"
)
UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/].*|[kcdmµμunMG]?(?:g|m|[lL]|s|mol|M|V|W|Pa|Hz|bar)[23²³]?"
    r"|(?i:pp[mb]|units?|min|h|deg ?[CF]?|rpm|a\.?u\.?|counts?|years?|days?|eur|usd)"
)

#: What a family of columns may hold for each sample.
QUANTITY = re.compile(
    r"(?i)(?<![a-z])(intensity|lfq|ibaq|peptides|abundances?|ratio|coverage|counts?|reads|tpm|fpkm"
    r"|rpkm|cpm|area|height|signal|pval|pvalue|quantity|spectral|psms|razor|normalized|corrected"
    r"|reporter|maxlfq|scaled|grouped)(?![a-z])"
)
#: Words that tell such families apart, but name no quantity alone.
QUALIFIER = re.compile(r"(?i)(?<![a-z])(total|rt|unique|raw)(?![a-z])")
#: The families that their programs offer for comparing samples.
PREFERRED = re.compile(r"(?i)lfq|corrected|area|normali[sz]ed")

#: In a long table, the column of numbers, and the column that says what they measure.
VALUE_NAME = re.compile(r"(?i)(obs|data|result|measured)?[ _.]?(values?|valor|valeur|wert)|result")
VARIABLE_NAME = re.compile(
    r"(?i)variable|indicator|parameter|analyte|measure|feature|metric|series|element|gene|tag"
)

#: A row that may add up or average the others.
TOTAL_NAME = re.compile(
    r"(?i)((grand )?totals?|totaal|total[et]|sum|summe|gesamt|insgesamt|ensemble|razem|ogółem"
    r"|celkem|yhteensä|i alt|toplam|итого|всего|[合総總总]?[計计]|総数|全国|[합총]?계|전국"
    r"|mean|average|avg|median):?"
)
#: Any statistic of the other rows or columns.
SUMMARY_NAME = re.compile(
    rf"{TOTAL_NAME.pattern}|(min(imum)?|max(imum)?|s\.?d\.?|std|st[d. ]*dev\.?|sem|%? ?rsd"
    r"|cv|count|variance|standard deviation):?"
)
# Rows in which counting programs tally the reads that belong to no feature.
_TALLY_NAME = re.compile(r"__[A-Za-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)|UNMAPPED")
#: A line that ends a table, or starts its footnotes.
END_LINE = re.compile(r"(?i)[^\w\s(+.-].*|[-_]{3}.*|(end|eof|copyright)\b.*|\w+( \w+)?: ?.*")

#: Numbers that loggers, surveys and models write in place of a missing one.
MISSING_CODE = re.compile(
    r"-9|-?99+(\.9+)?|-?99+[78]|-[67]999+|-(666|777|888)\d?|-3276[78]|32767|65535"
    r"|-?(1|9\.9\d*|3\.40\d*|1\.79\d*)e\+(20|3\d+)"
)
#: Among labels these are levels: no treatment, the minus strand.
LEVEL_WORDS = frozenset({"none", "nil", "-"})
#: Spellings of a missing value, in lower case.
MISSING_WORDS = LEVEL_WORDS.union(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "(na)", "nan", "-nan", "nat", "null"},
    {"\\n", "missing", "?", ":", ".", "..", "...", "…", "--", "---", "–", "—"},
)


def plain_name(name: str) -> str:
    """A column's name without its description."""
    return name.partition(DESCRIBED)[0]


def may_name_codes(name: str) -> bool:
    """Whether the numbers under this name need a look before they are measured."""
    # Thousands of names may end in a number, as Mouse1 and Class2 do, and none names a code.
    return not name[-1:].isdigit() and _may_name_codes(name)


@lru_cache(64)
def _may_name_codes(name: str) -> bool:
    return bool(_ANY_CODE.fullmatch(name))


def calendar_part(name: str) -> int | None:
    """The highest value of the part of a date that a column is named after, if any."""
    return next((top for x, top in _CALENDAR.items() if re.fullmatch(x, name, re.IGNORECASE)), None)


def names_an_annotation(name: str) -> bool:
    """Whether a column beside the samples describes the features, or sums the samples up."""
    return any(x.fullmatch(name) for x in (_ANNOTATION_NAME, AXIS_NAME, SUMMARY_NAME, _CLOCK_NAME))


def names_a_summary(name: Any) -> bool:
    """Whether a row with this ID or label may sum the others up."""
    return bool(SUMMARY_NAME.fullmatch(str(name)) or _TALLY_NAME.fullmatch(str(name)))


def names_a_code(name: Any) -> bool:
    """Whether whole numbers under this name are a year, a batch or the code of a category."""
    return bool(_CODE_NAME.fullmatch(str(name))) or names_a_batch(name) or names_a_subject(name)


def names_a_clock(name: Any) -> bool:
    """Whether a column is called ``time``, ``year`` or the like."""
    return bool(_CLOCK_NAME.fullmatch(str(name)))


def names_a_subject(name: Any) -> bool:
    """Whether a column is called ``subject``, ``patient_id`` or the like."""
    return bool(_SUBJECT_NAME.fullmatch(str(name)))


def names_a_batch(name: Any) -> bool:
    """Whether a column is called ``batch``, ``plate_no`` or the like, and nothing more."""
    return bool(_BATCH_NAME.fullmatch(str(name)))


def names_an_id(name: Any) -> bool:
    """Whether a metadata column identifies samples, so that its numbers are only labels."""
    words = _words(name)
    named = words == {"sample"} or not words.isdisjoint({"id", "sampleid", "barcode"})
    return named and not names_technical(name)


def names_technical(name: Any) -> bool:
    """Whether a column records a batch, or when a sample was measured."""
    return any(map(_TECHNICAL_WORD.fullmatch, _words(name)))


def _words(name: Any) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))}
