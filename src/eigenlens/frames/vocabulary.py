"""The names and words that say what a column, a row or a cell is. Every such list is here."""

import re
from typing import Any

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

# Numbers that describe a feature in omics tables, and would otherwise pass for a sample.
ANNOTATION_NAME = re.compile(
    r"(?i)(row |average )?(m/?z|mass|rt|retention[ _.]?(time|index)|charge)( ?\(.*\))?"
    r"|chr|chromosome|start|end|(gene[ _.]?)?length|entrez.*"
)

# Dates are often stored as numbers: 45292, 20240101.
DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datum|date[\W_]?time|timestamp)")

# Whole numbers under these names are classes. Measuring them would leak the answer into the scores.
CLASS_NAME = re.compile(r"(?i)labels?|class|class[\W_]?labels?")

# Whole numbers under these names say which or when, not how much.
_CODE_NAME = re.compile(
    r"(?i)(year|yr|month|quarter|qtr|season|sex|gender|race|group|grp|treatment|trt|arm|block|rep"
    r"|replicate|plot|litter|cage|type|region|state|district|county|country|city|firm|school"
    r"|cent(er|re)|cluster|category|species|strain|variety|cultivar|zip)([\W_]?(no|nr|num|number))?"
    r"|.*code"
)
_CLOCK_NAME = re.compile(r"(?i)t|time|year|yr|day|week|month|period|date|datetime|timestamp")

TOTAL_NAME = re.compile(r"(?i)((grand )?totals?|totaal|totale|sum|summe|gesamt|mean|average|avg):?")

#: Spellings of a missing value, in lower case.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n"}
    | {"none", "nil", "missing", "?", ".", "-", "--", "---", "–", "—"}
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


def names_codes(name: str) -> bool:
    """Whether whole numbers under this name are IDs or classes, and not measurements."""
    return bool(ID_SUFFIX.fullmatch(name) or CLASS_NAME.fullmatch(name))


def names_a_code(name: Any) -> bool:
    """Whether whole numbers under this name are a year, a batch or the code of a category."""
    return bool(_CODE_NAME.fullmatch(str(name))) or names_a_batch(name) or names_a_subject(name)


def names_a_clock(name: Any) -> bool:
    """Whether a column is called ``time``, ``year`` or the like."""
    return bool(_CLOCK_NAME.fullmatch(str(name)))


def names_total(text: str) -> bool:
    """Whether a row with this ID or label may be a total."""
    return bool(TOTAL_NAME.fullmatch(text))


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
