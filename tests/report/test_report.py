"""`ddenn report`: its tables against the files, its documents, and its refusals."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reporting import AWKWARD, columns, csv_rows, made_up, prose, save, table
from scipy.stats import mannwhitneyu


def test_ranks_and_pairs_are_among_groups_on_the_same_rows(tmp_path, report):
    levels = {0.5: 0.1, 1.0: 0.101, 2.0: 0.3}
    paths = save(tmp_path, *(made_up("cpso", bound=bound, level=level) for bound, level in levels.items()))
    save(tmp_path, made_up("cpso", train_rows=300, level=0.01), made_up("cpso", range(3), bound=None))
    text = report(tmp_path).out
    ranks = {row["group"]: (row["E_G"], row["test accuracy"]) for row in table(text, "ranks")}
    assert ranks == {"bound=0.5": ("1.5", "1.5"), "bound=1": ("1.5", "1.5"), "bound=2": ("3", "3")}
    assert "Too few runs to test (under 4): bound=none." in text
    close, apart, _ = table(text, "pairwise")
    assert close["E_G p"] == f"{mannwhitneyu(*(columns(path)['test_error'] for path in paths[:2])).pvalue:.3g}"
    assert (apart["E_G p"], apart["E_G A"], apart["test accuracy A"]) == (f"{2 / 252:.3g}", "1.00", "1.00")
    assert table(report(tmp_path, "--holm").out, "pairwise")[1]["E_G p"] == f"{3 * 2 / 252:.3g}"


def test_many_pairs_are_listed_on_request(tmp_path, report):
    save(tmp_path, *(made_up("dde", bits=bits) for bits in (None, 4, 2, "ternary", 3, 12)))
    assert "pairwise" not in report(tmp_path).out
    text = report(tmp_path, "--pairs", "--holm").out
    assert len(table(text, "pairwise")) == 15
    assert [row["group"].removeprefix("bits=") for row in table(text, "ranks")] == [
        "ternary",
        "2",
        "3",
        "4",
        "12",
        "none",
    ]
    assert "Too few runs for Holm's correction" in text


def test_an_unfinished_job_says_what_it_lacks(tmp_path, report):
    save(tmp_path, made_up("dde", [0], under_way={1: 5, 2: 5}, planned=9), made_up("dde", [], planned=2, phi=0.5))
    text = report(tmp_path).out
    started, empty = table(text, "Table 1")
    assert (started["runs"], empty["runs"], empty["test"]) == ("1 of 9", "0 of 2", "-") and "sd" not in started
    assert "2 runs under way (numbers 1-2) and 6 runs missing (numbers 3-8)." in prose(text)
    assert "ranks" not in text


def test_the_report_opens_with_the_answer(tmp_path, report):
    best, worse = made_up("dde", range(8), level=0.05, phi=0.5), made_up("dde", range(8))
    save(tmp_path, best, worse, made_up("cpso", [0], holdout=0))
    title, answer = map(prose, report(tmp_path).out.split("\n\n")[:2])
    first, second = (results.runs["test_accuracy"].mean() for results in (best, worse))
    assert title == "Summary" and answer.startswith(
        f"DDE monk1: The best group is phi=0.5, with a test accuracy of {first:.1%} (the mean of 8 runs). "
        "Always naming the commonest class scores 50.0%. "
        f"The next group is phi=0.1, with {second:.1%}; the difference is more than chance (p = {2 / 2**8:.3g})."
    )
    assert "CPSO mnist: The search reached a test accuracy of" in answer and "No rows were held out" in answer


def test_every_line_fits_a_terminal_and_no_cell_is_lost(tmp_path, report):
    long, japanese = "a-long-name-" * 12, "部品の検査" * 8
    wide = made_up("dde", problem=japanese)
    wide.model["encoder"]["classes"] = [f"class {number}" for number in range(19)] + [long]
    wide.runs["test_confusion"] = np.arange(1000, 1400).reshape(1, 20, 20).repeat(5, axis=0)
    save(tmp_path, wide, *(made_up(method, problem=long, seed=seed) for method in ("dde", "cpso") for seed in (0, 1)))
    text = report(tmp_path, "--baseline", "seed=0").out
    assert max(len(line) + sum(letter in japanese for letter in line) for line in text.splitlines()) <= 100
    assert all(f"{5 * count:,}" in text for count in range(1000, 1400))


def test_a_users_names_stay_text(tmp_path, report):
    save(tmp_path, made_up("dde", problem=AWKWARD + "\x1b\n"))
    text = report(tmp_path, *(f"--{kind}={tmp_path / kind}" for kind in ("csv", "latex", "markdown"))).out
    assert table(text, "DDE: test")[0]["group"] == AWKWARD + r"\x1b\n"
    [row] = csv_rows(tmp_path / "csv")
    assert row["problem"] == "'" + AWKWARD + "\x1b\n" and row["label"].startswith("'=")
    assert r"\$x\_\$ 50\% \textbackslash{}input\{y\} {[}{*}{]}" in (tmp_path / "latex").read_text()
    assert r"| =\<b\>a\|b\</b\> \$x\_\$ 50% \\input{y} \[\*\]" in (tmp_path / "markdown").read_text()


@pytest.mark.parametrize("flag", ["--html", "--csv", "--latex", "--markdown", "--figures"])
def test_no_output_flag_destroys_a_result_file(tmp_path, report, flag):
    read, unread = save(tmp_path, made_up("dde"), made_up("cpso"))
    disguised = unread.rename(tmp_path / "precious.txt")
    for victim in (read, disguised):
        before = victim.read_bytes()
        assert str(victim) in report(read, flag, victim, code=2).err
        assert victim.read_bytes() == before


@pytest.mark.parametrize("route", ["path", "symlink", "hard link", "absent folder"])
def test_no_output_replaces_a_table_that_the_results_were_trained_on(tmp_path, report, route):
    (source := tmp_path / "renamed.md").write_text("a,b")
    results = made_up("dde", problem="parts", target="b")
    results.facts["sources"] = [str(source)]
    save(tmp_path / "results", results, made_up("dde"))
    victim = {"path": source, "absent folder": tmp_path / "new/../renamed.md"}.get(route, tmp_path / "dde-solved.png")
    if route.endswith("link"):
        (victim.symlink_to if route == "symlink" else victim.hardlink_to)(source)
        assert "never replaces" in report(tmp_path / "results", "--figures", tmp_path, code=2).err
    assert "never replaces" in report(tmp_path / "results", "--only", "monk1", "--markdown", victim, code=2).err
    assert source.read_text() == "a,b"


def test_an_older_file_protects_its_tables_by_name(tmp_path, report):
    [path] = save(tmp_path, made_up("dde", problem="parts", target="b", test="later.tsv"))
    for name in ("parts.csv", "later.tsv"):
        (tmp_path / name).write_text("a,b")
        assert "named like a table" in report(path, "--csv", tmp_path / name, code=2).err
        assert (tmp_path / name).read_text() == "a,b"
    for _ in range(2):  # an earlier report of that name may be replaced
        report(path, "--csv", tmp_path / "report/parts.csv", "--latex", tmp_path / "parts.tex")
    assert csv_rows(tmp_path / "report/parts.csv")[0]["problem"] == "parts"


def test_latex_has_the_rules_of_booktabs(tmp_path, report):
    report(*save(tmp_path, made_up("dde")), "--latex", tmp_path / "tables.tex")
    lines = (tmp_path / "tables.tex").read_text().splitlines()
    assert [line for line in lines if line.endswith(("rule", "hline"))] == [
        r"\toprule",
        r"\midrule",
        r"\bottomrule",
    ] * 2


def test_a_confusion_matrix_sums_the_runs(tmp_path, report):
    results = made_up("dde", range(2))
    results.model["encoder"]["classes"] = ["good", "bad", "rare"]
    results.runs["test_confusion"] = np.array([[[5, 1, 0], [2, 2, 0], [0, 0, 0]], [[4, 1, 1], [0, 4, 0], [0, 0, 0]]])
    rows = table(report(*save(tmp_path, results)).out, "confusion")
    assert rows[0] == {"true class": "good", "good": "9", "bad": "2", "rare": "1", "recall %": "75.0"}
    assert [row["recall %"] for row in rows[1:]] == ["75.0", "-"]
    save(tmp_path, *(replace(results, config=results.config | {"phi": phi}) for phi in (0, 0.2, 0.3, 0.4)))
    assert "--confusion gives" in report(tmp_path).out
    assert report(tmp_path, "--confusion").out.count(": confusion matrix") == 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--csv .", "is a folder"),
        ("--csv x --latex x", "also the --csv file"),
        ("--csv plain/x", "cannot write plain/x"),
        ("--figure-format pdf", "needs --figures"),
        ("--figure dde-solved", "needs --figures"),
        ("--figures out --figure dde-solve", "these results have dde-accuracy, dde-solved"),
        ("--against phi", "needs --figures"),
        ("--figures out --against iland", "did you mean 'islands'"),
        ("--figures out --against phi", "differ in phi alone"),
        ("--figure-width page", "needs --figures"),
        ("--figures out --figure-width wide", "column or page"),
        ("--x-axis evaluations", "needs --figures"),
        ("--only phi=0.7", "fits no group; the groups are 'monk1'"),
        ("--without monk1", "leaves no group"),
        ("--order monk9", "fits no group"),
        ("--name monk9 X", "fits no group"),
        ("--baseline monk1", "no two groups share their data"),
        ("absent", "absent does not exist"),
    ],
)
def test_bad_flags_get_one_message(tmp_path, report, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain").write_text("")
    printed = report(*save(tmp_path, made_up("dde")), *flags.split(), code=2)
    assert cause in printed.err and len(printed.err.splitlines()) == 1 and not printed.out


def test_tables_need_no_heavy_library_and_no_unicode_terminal(tmp_path):
    save(tmp_path, made_up("dde"), made_up("cpso"))
    script = (
        "import sys; from ddenn.cli.main import main; sys.stdout.reconfigure(encoding='ascii');"
        "code = main(['report', '.', '--csv', 'all.csv']);"
        "sys.exit(code or ' '.join({'numba', 'mpi4py', 'matplotlib', 'ddenn.data.tables'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "94.5 ~ 3.2" in done.stdout


def test_documents_for_a_paper_hold_no_hint_about_flags(tmp_path, report):
    all_results = [made_up("dde", phi=step / 10) for step in range(6)]
    for results in all_results:
        results.runs["test_confusion"] = np.ones((5, 2, 2), int)
    text = report(*save(tmp_path, *all_results), "--latex", tmp_path / "tex", "--markdown", tmp_path / "md").out
    assert "--pairs" in text and "--confusion" in text
    for document in ("tex", "md"):
        assert not re.search(r"-(\{\})?-[a-z]", (tmp_path / document).read_text())


def test_a_setting_of_none_is_a_value_in_the_csv_file(tmp_path, report):
    report(*save(tmp_path, made_up("cpso"), made_up("cpso", bound=None)), "--csv", tmp_path / "all.csv")
    assert pd.read_csv(tmp_path / "all.csv").groupby("bound").runs.sum().to_dict() == {"0.5": 5, "none": 5}
