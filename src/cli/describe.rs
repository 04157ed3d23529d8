//! What was read and what a run would do, in words.

use crate::catalog::Entry;
use crate::report::describe_window;
use crate::settings::{Loss, Method, Settings};
use crate::survey::Survey;
use std::collections::BTreeSet;

/// What a run would do, for `--dry-run`.
pub fn describe(settings: &Settings, survey: &Survey, entries: &[Entry]) -> String {
    let molecules: Vec<_> = entries.iter().filter(|entry| entry.is_molecule()).collect();
    let formulas: BTreeSet<_> = molecules.iter().map(|entry| entry.formula()).collect();
    let lines: usize = molecules.iter().map(|entry| entry.lines.len()).sum();
    let catalogs: Vec<_> = settings.catalog.iter().map(|path| path.display().to_string()).collect();
    let given = |value: Option<f64>| value.map_or("found from the data".into(), |value| format!("{value} km/s"));
    let shown_kms = |on_axis_kms| (100.0 * survey.frame.velocity_kms(on_axis_kms)).round() / 100.0;
    let method = match (settings.method, settings.loss) {
        (Method::Joint, _) => "joint",
        (Method::Paper, Loss::Peaks) => "paper, with the peak-matching loss",
        (Method::Paper, Loss::Chi2) => "paper, with the chi-square loss",
    };
    let rows = [
        ("Method", method.to_owned()),
        ("Seed", settings.seed.to_string()),
        (survey.frame.velocity_name(), given(settings.v_lsr_kms.map(shown_kms))),
        ("Line width", given(settings.fwhm_kms)),
        ("Binning", settings.bin.map_or("from the line width".into(), |bin| format!("by {bin}"))),
        ("Catalogue", if catalogs.is_empty() { "the cached one".into() } else { catalogs.join(", ") }),
        ("In the band", format!("{lines} lines of {} entries, in {} formulas", molecules.len(), formulas.len())),
        ("Species", formulas.into_iter().collect::<Vec<_>>().join(" ")),
    ];
    describe_survey(survey) + "\n" + &rows.map(|(key, value)| format!("{key:<12} {value}\n")).concat()
}

/// A line for each window, then the readers' notes.
pub fn describe_survey(survey: &Survey) -> String {
    let windows = survey.windows.iter().map(|window| format!("{}: {}\n", window.name, describe_window(window)));
    windows.chain(survey.notes.iter().map(|note| format!("Note: {note}\n"))).collect()
}
