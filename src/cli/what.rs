//! `spectuner-mpi what`.

use super::catalog::line_table;
use super::frequency::frequency_mhz;
use crate::catalog::{Catalog, Entry, Line, chemistry, recombination, resolve_hyperfine};
use crate::forward::line_opacity;
use crate::identify::findings::Findings;
use crate::measure::carriers::{self, Candidate, Ranking};
use crate::measure::census::{self, LineStatus};
use crate::physics::{C_KMS, shifted_mhz};
use crate::settings::Selection;
use crate::source::Component;
use crate::store::{self, Results, Table};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// With no run to tell the line width.
const USUAL_REACH_KMS: f64 = 5.0;
/// Other lines shown for each carrier, for and against.
const OTHER_LINES: usize = 3;

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi what 91984.6                    A line of the run in results/
  spectuner-mpi what 220.74GHz orion --rest     A rest frequency, in the run in orion/
  spectuner-mpi what 230538 --catalog cdms.db   With no run: the catalogue's lines, the likeliest first";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// On the input's own axis, as in lines.csv: MHz, or with a unit
    #[arg(value_name = "FREQUENCY", value_parser = frequency_mhz)]
    freq_mhz: f64,
    /// A run's folder [default: results, if it exists]
    run: Option<PathBuf>,
    /// The frequency is a rest frequency
    #[arg(long)]
    rest: bool,
    /// How far from the source's velocity a carrier may be [default: the line width]
    #[arg(long, value_name = "KMS")]
    within_kms: Option<f64>,
    /// How many carriers to show
    #[arg(long, value_name = "N", default_value = "8")]
    top: usize,
    /// A catalogue; repeat to lay one on top of another [default: the run's]
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
}

impl Args {
    fn reach_kms(&self, usual_kms: f64) -> Result<f64> {
        let is_sound = self.within_kms.is_none_or(|kms| kms > 0.0 && kms <= 500.0);
        ensure!(is_sound, "--within-kms must be above 0, and at most 500");
        Ok(self.within_kms.unwrap_or(usual_kms))
    }

    /// The run's findings, the frequency on its axis, and what could be there.
    fn rank(&self, run: &Path) -> Result<(Findings, f64, Ranking)> {
        let mut results = store::read(run)?;
        widen(&mut results, &self.catalog)?;
        let Results { settings, findings, .. } = results;
        let freq_mhz = if self.rest { shifted_mhz(self.freq_mhz, findings.v_lsr_kms) } else { self.freq_mhz };
        let ranking = carriers::rank(&settings, &findings, freq_mhz, self.reach_kms(findings.fwhm_kms)?)?;
        Ok((findings, freq_mhz, ranking))
    }

    /// With no run: the rest frequencies within reach, and the catalogue's entries that have lines among them.
    fn nearby(&self) -> Result<([f64; 2], Vec<Entry>)> {
        let reach_kms = self.reach_kms(USUAL_REACH_KMS)?;
        let range_mhz = [reach_kms, -reach_kms].map(|kms| shifted_mhz(self.freq_mhz, kms));
        Ok((range_mhz, Catalog::open(&self.catalog)?.entries(&Selection::All, &[range_mhz])?))
    }

    fn offset_kms(&self, line: &Line) -> f64 {
        C_KMS * (1.0 - self.freq_mhz / line.rest_mhz)
    }
}

/// A row for each carrier that [`run`] would print. Only a run that is named counts.
pub fn table(args: &Args) -> Result<Table<'static>> {
    let Some(run) = &args.run else {
        let (range_mhz, entries) = args.nearby()?;
        let (mut lines, series) =
            (ranked(&entries, args.reach_kms(USUAL_REACH_KMS)?), recombination::series(&[range_mhz]));
        lines.truncate(args.top);
        lines.extend(series.iter().flat_map(|(entry, _)| entry.lines.iter().map(|line| (&entry.name, line))));
        return Ok(line_table(&lines).numbers("offset_kms", lines.iter().map(|(_, line)| args.offset_kms(line))));
    };
    let (Findings { entries, .. }, _, ranking) = args.rank(run)?;
    let candidates = || ranking.candidates.iter().take(args.top);
    let counts = || candidates().map(|candidate| census::counts(&candidate.predicted_lines));
    let lines: Vec<_> =
        candidates().map(|one| (&entries[one.entry].name, &entries[one.entry].lines[one.line])).collect();
    Ok(line_table(&lines)
        .numbers("offset_kms", candidates().map(|candidate| candidate.offset_kms))
        .numbers("share", candidates().map(|candidate| candidate.share.map(f64::from)))
        .numbers("score", candidates().map(|candidate| candidate.score))
        .numbers("column_cm2", candidates().map(|candidate| candidate.component.column_cm2))
        .numbers("t_ex_k", candidates().map(|candidate| candidate.component.t_ex_k))
        .numbers("size_arcsec", candidates().map(|candidate| candidate.component.size_arcsec))
        .counts("clean_lines", counts().map(|counts| counts.clean))
        .counts("blended_lines", counts().map(|counts| counts.blended))
        .counts("missing_lines", counts().map(|counts| counts.missing)))
}

pub fn run(args: Args) -> Result<()> {
    let Some(run) = args.run.as_deref().or(Some(Path::new("results")).filter(|usual| usual.exists())) else {
        return from_catalogue(&args);
    };
    let (findings, freq_mhz, Ranking { observed_k, model_k, sigmas, candidates }) = args.rank(run)?;
    let reach_kms = args.reach_kms(findings.fwhm_kms)?;
    println!(
        "{freq_mhz:.3} MHz in {} ({:.3} MHz at rest): {observed_k:.3} K or {sigmas:.1} sigma, of which the model gives {model_k:.3} K",
        run.display(),
        freq_mhz / shifted_mhz(1.0, findings.v_lsr_kms)
    );
    if candidates.is_empty() {
        println!(
            "No entry has a line within {reach_kms:.1} km/s that could be so bright. --within-kms widens the search."
        );
    }
    for (rank, candidate) in (1..).zip(candidates.iter().take(args.top)) {
        describe(rank, candidate, &findings.entries[candidate.entry]);
    }
    if candidates.len() > args.top {
        println!("\n{} less likely carriers are left out; --top shows more.", candidates.len() - args.top);
    }
    Ok(())
}

/// Adds the catalogue's formulas that the run did not search.
fn widen(results: &mut Results, named: &[PathBuf]) -> Result<()> {
    let ranges_mhz = results.rest_ranges_mhz();
    let Results { settings, survey, findings, .. } = results;
    if named.is_empty() && settings.species == Selection::All {
        return Ok(());
    }
    let catalog = match Catalog::open(if named.is_empty() { &settings.catalog } else { named }) {
        Err(error) if named.is_empty() => {
            log::warn!("Only the species that the run searched are tried, as {error:#}");
            return Ok(());
        }
        opened => opened?,
    };
    let mut further = catalog.entries(&Selection::All, &ranges_mhz)?;
    further
        .retain(|entry| !findings.entries.iter().any(|known| known.name == entry.name || known.is_version_of(entry)));
    resolve_hyperfine(&mut further, findings.fwhm_kms, survey);
    findings.entries.extend(further);
    Ok(())
}

/// `230538.0000 ± 0.0005 MHz (2 - 1)`.
fn transition(Line { rest_mhz, uncertainty_mhz, label, .. }: &Line) -> String {
    let uncertainty = if *uncertainty_mhz > 0.0 { format!(" ± {uncertainty_mhz:.4}") } else { String::new() };
    format!("{rest_mhz:.4}{uncertainty} MHz ({label})")
}

fn describe(rank: usize, candidate: &Candidate, entry: &Entry) {
    let Candidate { offset_kms, share, component, score, predicted_lines, .. } = candidate;
    let line = &entry.lines[candidate.line];
    let level = if entry.is_molecule() { format!(", E_up {:.0} K", line.e_up_k()) } else { String::new() };
    println!("\n{rank}. {}  {}{level}, at {offset_kms:+.1} km/s", entry.name, transition(line));
    let counts = census::counts(predicted_lines);
    let standing = match share {
        Some(share) => format!("In the model, with {:.0} % of the line", 100.0 * share),
        None => format!(
            "{} would take {:.1e} cm-2 at {:.0} K in {:.2}\"",
            if candidate.is_ruled_out() { "Ruled out: it" } else { "It" },
            component.column_cm2,
            component.t_ex_k,
            component.size_arcsec
        ),
    };
    println!(
        "   {standing}. Score {score:.0}. Other lines: {} seen, {} blended, {} missing.",
        counts.clean, counts.blended, counts.missing
    );
    for (status, word) in [(LineStatus::Clean, "for"), (LineStatus::Missing, "against")] {
        for predicted in predicted_lines.iter().filter(|predicted| predicted.status == status).take(OTHER_LINES) {
            println!(
                "     {word:<8}{:.3} MHz  predicted {:.3} K, observed {:.3} K  ({})",
                predicted.freq_mhz, predicted.predicted_k, predicted.observed_k, entry.lines[predicted.line].label
            );
        }
    }
}

/// With no spectrum to weigh them, lines rank by their molecule's odds and their opacity in warm gas.
fn ranked(entries: &[Entry], fwhm_kms: f64) -> Vec<(&String, &Line)> {
    let gas = Component::from_values([1.0, 100.0, 1e15, fwhm_kms, 0.0], false);
    let mut lines = Vec::new();
    for entry in entries {
        let odds = carriers::prior(entry) * chemistry::expectation(entry.formula(), true).ratio;
        lines.extend(entry.lines.iter().map(|line| (odds * line_opacity(entry, line, &gas), &entry.name, line)));
    }
    lines.sort_by(|a, b| b.0.total_cmp(&a.0));
    lines.into_iter().map(|(_, name, line)| (name, line)).collect()
}

fn from_catalogue(args: &Args) -> Result<()> {
    let (reach_kms, (range_mhz, entries)) = (args.reach_kms(USUAL_REACH_KMS)?, args.nearby()?);
    let (lines, series) = (ranked(&entries, reach_kms), recombination::series(&[range_mhz]));
    ensure!(
        !lines.is_empty() || !series.is_empty(),
        "the catalogue has no line there: --within-kms widens the search, and a frequency with no unit is in MHz"
    );
    println!(
        "There is no run to weigh them against, so these are the lines within {reach_kms} km/s of {} MHz at rest, the likeliest first.",
        args.freq_mhz
    );
    for (rank, (name, line)) in (1..).zip(lines.iter().take(args.top)) {
        println!(
            "{rank}. {name}  {}, E_up {:.0} K, at {:+.1} km/s",
            transition(line),
            line.e_up_k(),
            args.offset_kms(line)
        );
    }
    for line in series.iter().flat_map(|(entry, _)| &entry.lines) {
        println!("The recombination line {}, at {:+.1} km/s", line.label, args.offset_kms(line));
    }
    Ok(())
}
