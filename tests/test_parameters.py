"""Files of parameters, patterns and sample sheets."""

import csv
import io
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hiway_provenance.records import Source
from hiway_py import api, languages
from hiway_py.errors import HiwayError
from hiway_py.languages import sheets
from hiway_py.languages.cuneiform import parameters
from hiway_py.storage import globbing

SAMPLE = "<name : Str, reads : File, paired : Bool>"
PROGRAM = f"""
    let text : Str = "";
    let texts : [Str] = [: Str];
    let flag : Bool = true;
    let file : File = 'none';
    let files : [File] = [: File];
    let samples : [{SAMPLE}] = [: {SAMPLE}];
    let names : [<sample_id : Str>] = [: <sample_id : Str>];
    let lanes : [<name : Str, reads : [File]>] = [: <name : Str, reads : [File]>];
    text; files; samples;"""
SHEET = "name,reads,paired\n007,a.fq,true\nno,b.fq,false\n"


@pytest.fixture
def study(local, monkeypatch):
    """Its folder has a name that would be a pattern."""
    monkeypatch.chdir(local.folder)
    local.write("main.cfl", PROGRAM)
    for name in ("a.fq", "b.fq"):
        local.write(f"s[1]/{name}", name)
    return local


def values(given):
    """With paths from the study's folder."""
    found = languages.load("main.cfl", given, ".")[0].parameters
    return json.loads(json.dumps(found).replace(f"{os.getcwd()}/", ""))


def refusal(read):
    with pytest.raises(HiwayError) as caught:
        read()
    return str(caught.value)


def from_file(study, name, content):
    study.write(f"s[1]/{name}", content.encode())
    return values(api.read_parameters(f"s[1]/{name}"))


def from_sheet(study, content, name="samples"):
    study.write("s[1]/sheet.csv", content if isinstance(content, bytes) else content.encode())
    return values({name: "s[1]/sheet.csv"})[name]


SAMPLES = [
    {"name": "007", "reads": "s[1]/a.fq", "paired": True},
    {"name": "no", "reads": "s[1]/b.fq", "paired": False},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.toml", 'texts = ["no", "007", 1.10, 2024-01-02, 1e3]\nflag = false\nfile = "a.fq"\nfiles = "*.fq"\nsamples = "sheet.csv"'),
        ("p.JSON", '\ufeff{"texts": ["no", "007", 1.10, "2024-01-02", 1e3], "flag": false,\r\n\t"file": "a.fq", "files": ["a.fq", "b.fq"], "samples": "sheet.csv"}'),
        ("p.yml", "texts: [no, 007, 1.10, 2024-01-02, 1e3]\r\nflag: no\r\nfile: a.fq\r\nfiles: '*.fq'\r\nsamples:\r\n- {name: 007, reads: a.fq, paired: yes}\r\n- {name: no, reads: b.fq, paired: off}"),
    ],
)  # fmt: skip
def test_a_file_gives_values_as_written_and_paths_from_its_folder(study, name, content):
    study.write("s[1]/sheet.csv", SHEET)
    assert from_file(study, name, content) == {
        "texts": ["no", "007", "1.10", "2024-01-02", "1e3"],
        "flag": False,
        "file": "s[1]/a.fq",
        "files": ["s[1]/a.fq", "s[1]/b.fq"],
        "samples": SAMPLES,
    }


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("p.toml", "# text = 1\ntext = 1\ntxet = 2", "p.toml:3:1: error: `txet`: main.cfl has no"),
        ("p.toml", "\n", "p.toml is empty"),
        ("p.toml", "text = 007", "p.toml:1:9:"),
        ("p.toml", f"text = {'1' * 5000}", "too long"),
        ("p.toml", "text = 2024-01-02T10:00:00Z", "text goes in quotes"),
        ("p.toml", "[[names]]\nsample_id = 1\n[[names]]\nsample_id = true", "p.toml:4:1: error: `names[1].sample_id`"),
        ("p.json", '{"text": "]", "texts": [1,\n  null]}', "p.json:2:3: error: `texts[1]`: expected Str, but got nothing"),
        ("p.json", '{"texts": "[true]"}', "p.json:1:11: error: `texts[0]`"),
        ("p.json", '{"text": 1, "text": 2}', "`text` is given twice"),
        ("p.json", '{"text": "\\ud800"}', "is not UTF-8"),
        ("p.json", '{"text": 1,\n}', "p.json:1:11: error: bad JSON: Illegal trailing comma"),
        ("p.json", "[" * 100_000, "nested too deep"),
        ("p.json", "[1]", "expected the names of parameters"),
        ("p.yaml", "flag: true\ntext: ~", "p.yaml:2:7: error: `text`: expected Str, but got nothing"),
        ("p.yaml", "text: 1\ntext: 2", "p.yaml:2:1: error: `text` is given twice"),
        ("p.yaml", "names:\n- sample_id: a\n- sampleid: b", "p.yaml:3:3: error: `names[1]`: expected <sample_id : Str>, but got a field `sampleid`"),
        ("p.yaml", "files: x*.fq", "p.yaml:1:8: error: `files`: no file matches `x*.fq`"),
        ("p.yaml", "samples: gone.csv", "p.yaml:1:10: error: `samples`: cannot read s[1]/gone.csv"),
        ("p.yaml", "samples: s.xlsx", "save its sheet as CSV"),
        ("p.csv", SHEET, "given with --set"),
    ],
    ids=lambda value: value[:30],
)  # fmt: skip
def test_a_mistake_in_a_file_is_named_with_its_place(study, name, content, words):
    assert words in refusal(lambda: from_file(study, name, content))


TREE = "b.fq a.fq a.fa .h.fq x/c.fq x/y/d.fq x/.z/e.fq r[1]/f[2].fq q[1].fa q1.fa".split()  # noqa: SIM905


@pytest.fixture
def tree(study):
    for name in TREE:
        study.write(f"t/{name}", name)
    os.symlink("..", "t/x/loop")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.fq", "a.fq b.fq"),
        ("a.fq", "a.fq"),
        (".*.fq", ".h.fq"),
        ("[!b].f?", "a.fa a.fq"),
        ("{b,a}.{fq,fa}", "a.fa a.fq b.fq"),
        ("*/c.fq", "x/c.fq"),
        ("**/*.fq", "a.fq b.fq r[1]/f[2].fq x/c.fq x/y/d.fq"),
        ("**/**/d.fq", "x/y/d.fq"),
        ("x/**", "x/c.fq x/y/d.fq"),
        ("*/", "r[1] x"),
        ("r[1]/f[2].fq", "r[1]/f[2].fq"),
        ("r[1]/*.fq", "r[1]/f[2].fq"),
        ("q[[]1].fa", "q[1].fa"),
    ],
)
def test_a_pattern_gives_its_sorted_matches(tree, pattern, expected):
    for given_as in (f"t/{pattern}", f"{os.getcwd()}/t/{pattern}"):
        assert values({"files": given_as})["files"] == [f"t/{each}" for each in expected.split()]


@pytest.mark.parametrize("given", [{"file": "typo.fq"}, {"files": ["s[1]/a.fq", "typo.fq"]}])
def test_a_missing_file_is_refused_before_anything_needs_it(study, given):
    assert f"{study.folder}/typo.fq does not exist" in refusal(lambda: values(given))


def test_names_in_a_list_are_no_patterns(tree):
    assert values({"files": '["t/q[1].fa"]', "file": Path("t/q[1].fa")}) == {
        "files": ["t/q[1].fa"],
        "file": "t/q[1].fa",
    }


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("t/*.bam", "--set files: no file matches `t/*.bam`"),
        ("t/gone.fq", "no file matches"),
        ("t/a.fq/*", "no file matches"),
        ("", "got nothing"),
        ("t/q[1].fa", "also matches q1.fa"),
        ("t/**.fq", "`**` must stand alone"),
        ("{a,b}" * 30, "at most 1,000 names"),
        ("t/*.bad", "is not UTF-8"),
        ("hdfs:///*.fq", "no Hadoop configuration"),
    ],
)
def test_a_pattern_that_is_empty_or_in_doubt_is_refused(tree, pattern, words):
    Path(os.fsdecode(b"t/\xff.bad")).touch()
    assert words in refusal(lambda: values({"files": pattern}))


@pytest.mark.parametrize(
    "content",
    [
        SHEET,
        "\ufeff" + SHEET.replace("\n", "\r\n"),
        SHEET.replace("\n", "\r"),
        SHEET.replace("\n", "\r\r\n"),
        SHEET.replace(",", ";"),
        SHEET.replace(",", "\t").rstrip(),
        SHEET.replace(",", " , "),
        "sep=;\r\n" + SHEET.replace(",", ";"),
        "sep=:\n" + SHEET.replace(",", ":"),
        "\n,,\n" + SHEET.replace("\n", ",,\n\n , ,\n"),
        "Study 12,,\n# by lane, then name\n\n#" + SHEET,
        ',PAIRED,"Notes; more",Reads,Name\n0,TRUE,"a ""b"",\nc",a.fq,"007"\n1,False,, "b.fq",no',
        '"name";"a,b";"reads";"paired"\n"007";1,5;"a.fq";TRUE\n"no";;"b.fq";FALSE',
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(study, content):
    assert from_sheet(study, content) == SAMPLES


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SHEET.replace("false", "maybe"), "sheet.csv:3:9: error: column `paired`: expected Bool"),
        ('x,name,reads,paired\n"a,\nb",c,gone.fq,true', "sheet.csv:3:6: error: column `reads`:"),
        (SHEET.replace("b.fq", ""), "3:4: error: column `reads`: expected File, but got nothing"),
        (SHEET.replace("no,", "no,1,"), "3:11: error: the header has 3 columns, but this row has 4"),
        (SHEET.replace("paired", "paired,").replace("no,", "no,1,"), "this row has 4"),
        (SHEET.replace("no,", ""), "3:6: error: the header has 3 columns, but this row has 2"),
        (SHEET.replace(",", ";").replace("reads", "read"), "1:1: error: the header has no column `reads`\n"),
        (SHEET.replace("paired", "paired,Name"), "1:19: error: this is a second column for `name`"),
        (SHEET.replace("no,", '"no,'), "3:1: error: cannot read this row: a quote is never closed"),
        ('"' + SHEET, "1:1: error: cannot read this row"),
        (SHEET.replace("no,", "#no,"), "3:1: error: this could be a comment"),
        (SHEET + SHEET, "4:1: error: this row repeats the header"),
        ("a,a.fq,true\n" + SHEET, "1:1: error: the header has no column"),
        ("name,reads,paired,;name;reads;paired\n", "could be the separator"),
        ("name,reads,paired\n", "no rows"),
        ("\n\n", "is empty"),
        (SHEET.encode("utf-16"), "save it as UTF-8"),
    ],
)  # fmt: skip
def test_a_sheet_that_is_wrong_or_in_doubt_is_refused_at_its_place(study, content, words):
    assert words in refusal(lambda: from_sheet(study, content))


def test_a_file_name_with_accents_that_cannot_be_found_says_why(study):
    study.write("s[1]/\xe9.fq", "")
    assert "accents" in refusal(lambda: from_sheet(study, SHEET.replace("a.fq", "e\u0301.fq")))
    study.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    refused = study.hiway("check", "main.cfl", "--set", "samples=s[1]/sheet.csv", status=2)
    assert "LC_ALL=C.UTF-8" in refused.stderr


def test_a_single_column_loses_no_row_and_no_part_of_a_cell(study):
    found = from_sheet(study, 'Sample ID\na;b\n"#1,2"\n', "names")
    assert found == [{"sample_id": "a;b"}, {"sample_id": "#1,2"}]
    assert "must be the first row" in refusal(lambda: from_sheet(study, "a\nsample_id\nz", "names"))
    assert "this row has 2" in refusal(lambda: from_sheet(study, "sample_id\na,b", "names"))


def test_a_cell_may_hold_a_pattern_or_a_list(study):
    found = from_sheet(study, 'name,reads\nx,*.fq\ny,"[""b.fq""]"\n,\nz,', "lanes")
    assert [row["reads"] for row in found] == [["s[1]/a.fq", "s[1]/b.fq"], ["s[1]/b.fq"], []]


CELLS = st.text('a1,;\t|"\n é', max_size=5).map(str.strip)


@settings(max_examples=150)
@given(
    st.lists(st.fixed_dictionaries({"x": CELLS, "X": CELLS}), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_what_was_written_as_csv_is_read_back(rows, separator, quoting):
    rows = [{"x": "first", "X": ""}, *(row for row in rows if any(row.values()))]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["X", "x"], delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    assert sheets.Sheet(Source("s.csv", text.getvalue()), ["x", "X"]).records == rows


@pytest.mark.parametrize(
    ("module", "limit", "given"),
    [
        (sheets, "MAX_ROWS", {"samples": "s[1]/sheet.csv"}),
        (parameters, "MAX_VALUES", {"samples": "s[1]/sheet.csv"}),
        (globbing, "MAX_MATCHES", {"files": "*/*.fq"}),
        (globbing, "MAX_NAMES_TRIED", {"files": "*/*.fq"}),
    ],
)
def test_limits_are_named(study, monkeypatch, module, limit, given):
    study.write("s[1]/sheet.csv", SHEET)
    monkeypatch.setattr(module, limit, 1)
    assert "at most 1 " in refusal(lambda: values(given))


def test_a_run_takes_files_in_turn_and_then_set(study):
    study.write("s[1]/sheet.csv", SHEET)
    study.write("s[1]/p.yaml", "text: first\nfiles: gone\nsamples: sheet.csv")
    study.write("p.toml", 'text = "second"\nfiles = "*/b.fq"')
    options = ("--set", "text=last", "--params", "s[1]/p.yaml", "--params", "p.toml")
    text, files, samples = study.results(None, *options)
    assert (text, files) == ("last", [{"file": "b.fq"}])
    assert samples == [row | {"reads": {"file": row["reads"][-4:]}} for row in SAMPLES]
    refused = study.hiway("check", "main.cfl", "--params", "s[1]/p.yaml", status=2)
    assert refused.stderr.startswith("s[1]/p.yaml:2:8: error: `files`: no file matches")


@pytest.mark.yarn
@pytest.mark.shared_cluster
def test_patterns_and_sheets_in_hdfs(yarn, cluster, monkeypatch):
    from hiway_py.backends.yarn.site import mounts_for

    for name, value in cluster.environment().items():
        monkeypatch.setenv(name, value)
    files = mounts_for("hdfs://").hdfs
    base = f"{files.home()}/parameters"
    contents = {"a.fq": "A", "b.fq": "B", "r[1]/c 1.fq": "C", "sheet.csv": SHEET}
    for name, content in contents.items():
        files.append(f"{base}/{name}", 0, content.encode())
    main = yarn.write("main.cfl", PROGRAM)

    def found(given):
        return api.prepare(main, given).started.workflow.parameters

    assert found({"files": f"{base}/r[1]/*"}) == {"files": [f"{base}/r[1]/c 1.fq"]}
    assert "no file matches" in refusal(lambda: api.check(main, {"files": f"{base}/*/*.bam"}))
    assert "gone.csv" in refusal(lambda: api.check(main, {"samples": f"{base}/gone.csv"}))
    options = ("--set", f"files={base}/**/*.fq", "--set", f"samples={base}/sheet.csv")
    _, matches, samples = yarn.results(None, *options, "--on", "local")
    assert matches == [{"file": content} for content in "ABC"]
    assert [row["reads"] for row in samples] == [{"file": "A"}, {"file": "B"}]
