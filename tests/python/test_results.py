import gc
import pickle
import re
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
import spectuner_mpi as sm
from astropy.table import Table


def row_of(table, species):
    return table[table["species"] == species][0]


def test_the_tables_are_the_csv_files_with_units(results):
    for name in ("lines", "species", "totals"):
        ours, theirs = getattr(results, name), Table.read(results.folder / f"{name}.csv")
        assert [*ours.colnames, "format_version"] == theirs.colnames
        for column in (column for column in ours.itercols() if column.dtype.kind == "f"):
            written = np.ma.filled(theirs[column.name].astype(float), np.nan)
            np.testing.assert_allclose(column, written, rtol=1e-4, atol=1e-4 * (column.unit == "MHz"))
    assert results.species["column_cm2"].unit == u.cm**-2
    assert row_of(results.totals, "CH3CN;v=0;")["t_ex_k"] == pytest.approx(160, rel=0.15)
    assert results.v_lsr_kms == 8
    assert np.std(results.spectrum["data_k"] - results.spectrum["model_k"]) < 0.3 * np.std(results.spectrum["data_k"])


def test_results_show_themselves(results):
    assert "Lines:" in repr(results)
    assert "CH3CN" in results._repr_html_()
    assert results.report._repr_html_().count("<") == 2
    ax = results.plot([91.93, 92.02] * u.GHz)
    assert ax.get_xlim() == pytest.approx((91.93, 92.02))
    assert {text.get_text() for text in ax.texts} == {"CH3CN"}
    # Three windows, so two gaps.
    assert np.isnan(results.plot(labels=False).lines[1].get_ydata()).sum() == 2


def test_tables_of_a_survey_file_can_be_keywords(ladder, catalog, survey_file):
    results = sm.run(ladder, catalog=catalog, species=["CH3CN"], bounds={"t_ex_k": [20, 90] * u.K}, name="Core")
    assert row_of(results.species, "CH3CN;v=0;")["t_ex_k"] <= 90.001
    settings = sm.run(survey_file, species="HNC", criteria={"false_probability": 0.01}, ignore_mhz=[9e4]).settings
    assert (settings["criteria"]["false_probability"], settings["ignore_mhz"], settings["v_lsr_kms"]) == (
        0.01,
        [9e4],
        8,
    )


def test_results_with_no_folder_leave_nothing_unless_saved(ladder, catalog):
    results = sm.run(ladder, catalog=catalog, species="CH3CN")
    temporary, kept = results.folder, results.save("kept")
    with pytest.raises(sm.OutputError, match="not an empty folder"):
        results.save("kept")
    del results
    gc.collect()
    assert not temporary.exists()
    assert [path.name for path in Path().iterdir()] == ["kept"]
    assert "CH3CN;v=0;" in pickle.loads(pickle.dumps(kept)).totals["species"]


def test_a_folder_is_replaced_only_by_force_and_old_objects_notice(ladder, catalog):
    first = sm.run(ladder, catalog=catalog, species="CH3CN", out="run")
    with pytest.raises(sm.OutputError, match="already holds results"):
        sm.run(ladder, catalog=catalog, species="13CO", out="run")
    sm.run(ladder, catalog=catalog, species="CH3CN", seed=2, out="run", force=True)
    with pytest.raises(sm.ResultsError, match="has been replaced"):
        repr(first)


def test_an_edited_model_is_refitted(results):
    gas = results.model["CH3CN"].components[0]
    gas.size_arcsec, gas.t_ex_k = sm.Fixed(4 * u.arcsec), sm.Within(110, 100 * u.K, 120)
    results.model["HC3N"].components[0].fwhm_kms = sm.Tied("CH3CN")
    again = results.refit(reject="SiO", h2_column_cm2=1e23)
    cyanide = row_of(again.species, "CH3CN;v=0;")
    assert (cyanide["size_arcsec"], cyanide["t_ex_k"]) == pytest.approx((4, 120), rel=0.01)
    assert row_of(again.species, results.model["HC3N"].species)["fwhm_kms"] == cyanide["fwhm_kms"]
    assert again.model["CH3CN"].components[0].size_arcsec == sm.Fixed(4)
    assert "SiO;v=0;" not in again.totals["species"]
    total = row_of(again.totals, "HNC;v=0;")
    assert total["abundance"] == pytest.approx(total["beam_column_cm2"] / 1e23)


def test_a_search_can_start_from_a_model(ladder, catalog, cyanide):
    assert "CH3CN;v=0;" in sm.run(ladder, catalog=catalog, species="13CO", start=cyanide).totals["species"]


def test_a_model_file_survives_being_objects(results, truth):
    model = sm.Model.read(truth)
    model.parameters["warm"] = sm.Within(100.0, 50.0, 200.0)
    model.zones.append({"number": 1, "dust_opacity": sm.Fixed(0.1), "size_arcsec": 4, "t_ex_k": "warm"})
    model["CH3CN"].components[0].zone = 1
    model["OCS"].components[0].t_ex_k = sm.Tied("CH3CN", 1)
    model.write("copy.toml")
    assert sm.Model.read("copy.toml") == model
    assert u.allclose(sm.simulate(sm.Model.read(truth), results).intensity, sm.simulate(truth, results).intensity)


def test_what_and_the_catalogue(results, catalog):
    assert results.what(91.9846 * u.GHz)["species"][0] == "CH3CN;v=0;"
    assert results.what(91987.09, rest=True, top=1)["share"][0] > 0.3
    assert sm.catalog.what(230.538 * u.GHz, catalog=catalog)["species"][0] == "CO;v=0;"
    lines = sm.catalog.lines("CO", range_mhz=[100, 300] * u.GHz, catalog=catalog)
    assert list(lines["rest_mhz"]) == pytest.approx([115271.2, 230538.0], abs=0.1)
    assert list(lines["e_up_k"]) == pytest.approx([5.53, 16.60], abs=0.01)
    assert len(sm.catalog.entries(catalog=catalog)) == 30


def test_stack_posterior_and_export(results):
    results = results.save("copy")
    stack = results.stack("HC5N", save=True)
    assert stack.summary["sigmas"][0] > 5
    assert "HCCCCCN" in stack.plot("HC5N").get_title()
    assert (results.folder / "stacks/stacks.csv").exists()
    posterior = results.posterior("CH3CCH", chains=2, draws=100)
    assert len(posterior.samples) == 200
    assert np.median(posterior.samples["t_ex_k_1"]) == pytest.approx(45, rel=0.15)
    assert len(posterior.plot().axes) > 10
    assert any(results.export("paper", only="tables").glob("*.tex"))


def test_the_examples_of_the_manual_run():
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    examples, names = re.findall(r"```python\n(.*?)```", manual, re.DOTALL), {}
    exec("\n".join(examples), names)  # noqa: S102
    assert names["fit"].success
    assert names["sampler"].acceptance_fraction.mean() > 0.1
