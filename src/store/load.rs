//! Reads results.h5, and checks that its tables fit together.

use super::group::{Saved, attribute, text_attribute};
use super::tables::{ENDS, PARAMETERS, flag_name, layer_name};
use super::{FORMAT, FORMAT_VERSION, Results, constraints};
use crate::catalog::{Entry, Line, Partition};
use crate::identify::findings::{Carrier, Estimate, Feature, Findings, Flag, LineCounts, Ratio, Status, Verdict};
use crate::settings::Settings;
use crate::source::{Component, Member, Molecule};
use crate::survey::band::{BLOCK, Band, Segment};
use crate::survey::{Beam, Survey, Window};
use anyhow::{Context, Result, bail, ensure};
use hdf5::Group;
use serde_json::Value;
use std::mem::take;
use std::path::Path;

pub(super) fn load(path: &Path) -> Result<Results> {
    let file = super::without_locks()
        .open(path)
        .ok()
        .context("it is not an HDF5 file, or it is cut short: give the folder that a run wrote, or its results.h5")?;
    ensure!(
        text_attribute(&file, "format").is_ok_and(|format| format == FORMAT),
        "it does not hold a run's results: give the folder that a run wrote, or its results.h5"
    );
    let version: u32 = attribute(&file, "format_version")?;
    ensure!(version <= FORMAT_VERSION, "it has format version {version}, which needs a newer spectuner-mpi");

    let mut entries = entries(&file)?;
    super::rates::load(&file, &mut entries)?;
    let spectrum = Saved::open(&file, "spectrum", "data_k")?;
    let limits = Saved::open(&file, "bounds", "t_ex_k")?;
    let mut bounds = [[0.0; 2]; 5];
    for (pair, (stem, unit)) in bounds.iter_mut().zip(PARAMETERS) {
        *pair = limits.numbers(&format!("{stem}_{unit}"))?.try_into().ok().context("/bounds does not hold pairs")?;
    }
    let findings = Findings {
        v_lsr_kms: attribute(&file, "v_lsr_kms")?,
        fwhm_kms: attribute(&file, "fwhm_kms")?,
        bounds,
        assumptions: Saved::open(&file, "assumptions", "text")?.text("text")?,
        band: band(&file, &spectrum)?,
        baseline_k: spectrum.column("baseline_k")?,
        model_k: spectrum.column("model_k")?,
        molecules: molecules(&file, entries.len())?,
        verdicts: verdicts(&file, entries.len())?,
        totals: super::totals::load(&file, entries.len())?,
        lines: features(&file, &entries)?,
        entries,
        false_discovery_rate: Some(attribute(&file, "false_discovery_rate")?).filter(|rate: &f64| !rate.is_nan()),
    };
    // Release 0.1.0 stored none.
    let constraints = text_attribute(&file, constraints::ATTRIBUTE).unwrap_or("[]".into());
    Ok(Results {
        specs: constraints::specs(&constraints, &findings).context("cannot read the constraints")?,
        settings: settings(&text_attribute(&file, "settings")?).context("cannot read the settings")?,
        survey: survey(&file)?,
        catalog_identity: text_attribute(&file, "catalog_identity")?,
        findings,
    })
}

/// Settings that are newer than the file keep their defaults.
fn settings(json: &str) -> Result<Settings> {
    fn overlay(base: &mut Value, saved: Value) {
        match (base, saved) {
            (Value::Object(base), Value::Object(saved)) => {
                saved.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
            }
            (base, saved) => *base = saved,
        }
    }
    let mut settings = serde_json::to_value(Settings::default())?;
    overlay(&mut settings, serde_json::from_str(json)?);
    Ok(serde_json::from_value(settings)?)
}

/// The columns that the input's windows and the fitted ones share, with no channels yet.
fn windows(table: &Saved) -> Result<Vec<Window>> {
    let (mut name, noise_k) = (table.text("name")?, table.optional("stated_noise_k")?);
    let (first_mhz, step_mhz) = (table.numbers("first_mhz")?, table.numbers("step_mhz")?);
    let (continuum_k, dish_m) = (table.numbers("continuum_k")?, table.optional("dish_m")?);
    let (major, minor) = (table.numbers("beam_major_arcsec")?, table.numbers("beam_minor_arcsec")?);
    let positive = |value: &f64| value.is_finite() && *value > 0.0;
    ensure!(first_mhz.iter().chain(&step_mhz).all(positive), "a window's frequencies are not positive");
    let window = |row: usize| Window {
        name: take(&mut name[row]),
        first_mhz: first_mhz[row],
        step_mhz: step_mhz[row],
        temp_k: Vec::new(),
        beam: match dish_m[row] {
            Some(diameter_m) => Beam::Dish { diameter_m },
            None => Beam::Gaussian { major_arcsec: major[row], minor_arcsec: minor[row] },
        },
        noise_k: noise_k[row],
        continuum_k: continuum_k[row],
    };
    Ok((0..table.rows).map(window).collect())
}

fn survey(file: &Group) -> Result<Survey> {
    let table = Saved::open(file, "input/windows", "name")?;
    let temp_k: Vec<f32> = Saved::open(file, "input/spectrum", "temp_k")?.column("temp_k")?;
    let mut rest = temp_k.as_slice();
    let mut windows = windows(&table)?;
    for (window, channels) in windows.iter_mut().zip(table.counts("channels")?) {
        window.temp_k = rest.split_off(..channels).context("/input/spectrum is shorter than its windows")?.to_vec();
    }
    let notes = Saved::open(file, "input/notes", "text")?.text("text")?;
    Ok(Survey { windows, notes, frame: crate::survey::hdf5::frame(file) })
}

fn band(file: &Group, spectrum: &Saved) -> Result<Band> {
    let table = Saved::open(file, "windows", "name")?;
    let (start, channels, bin) = (table.counts("start")?, table.counts("channels")?, table.counts("bin")?);
    let misfit = "/windows does not fit /spectrum";
    let mut segments = Vec::new();
    let mut end = 0;
    for (row, window) in windows(&table)?.into_iter().enumerate() {
        ensure!(start[row] == end && channels[row] <= spectrum.rows, misfit);
        end = (end + channels[row]).next_multiple_of(BLOCK);
        segments.push(Segment {
            name: window.name,
            start: start[row],
            len: channels[row],
            first_mhz: window.first_mhz,
            step_mhz: window.step_mhz,
            bin: bin[row],
            beam: window.beam,
            continuum_k: window.continuum_k,
            stated_noise_k: window.noise_k,
        });
    }
    ensure!(end == spectrum.rows, misfit);
    Ok(Band { segments, data_k: spectrum.column("data_k")?, noise_k: spectrum.column("noise_k")? })
}

fn entries(file: &Group) -> Result<Vec<Entry>> {
    let entries = Saved::open(file, "catalog/entries", "name")?;
    let table = Saved::open(file, "catalog/lines", "entry")?;
    let (rest_mhz, einstein_a) = (table.numbers("rest_mhz")?, table.numbers("einstein_a_hz")?);
    let (e_low_k, g_up) = (table.numbers("e_low_k")?, table.numbers("g_up")?);
    let uncertainty_mhz = table.numbers_or("uncertainty_mhz", 0.0)?;
    let lines = table.text("quantum_numbers")?.into_iter().enumerate().map(|(row, label)| Line {
        rest_mhz: rest_mhz[row],
        uncertainty_mhz: uncertainty_mhz[row],
        einstein_a: einstein_a[row],
        e_low_k: e_low_k[row],
        g_up: g_up[row],
        label,
    });
    let lines = table.grouped("entry", entries.rows, lines)?;
    let table = Saved::open(file, "catalog/partition", "entry")?;
    let points = table.numbers("ln_temp")?.into_iter().zip(table.numbers("ln_q")?);
    let points = table.grouped("entry", entries.rows, points)?;
    let names = entries.text("name")?.into_iter().zip(entries.text("origin")?);
    let entries = names.zip(lines).zip(points).map(|(((name, origin), lines), points)| {
        ensure!(points.len() >= 2, "{name} has no partition function");
        let (ln_temp_k, ln_q) = points.into_iter().unzip();
        Ok(Entry::new(name, origin, lines, Partition { ln_temp_k, ln_q }))
    });
    entries.collect()
}

/// The component of each row that names a layer, from the columns that start with `prefix`.
fn components(table: &Saved, prefix: &str) -> Result<Vec<Option<Component>>> {
    let columns = PARAMETERS.iter().map(|(stem, unit)| table.numbers(&format!("{prefix}{stem}_{unit}")));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let component = |(row, layer): (usize, String)| {
        let values = std::array::from_fn(|at| columns[at][row]);
        (!layer.is_empty()).then(|| Component::from_values(values, layer == layer_name(true)))
    };
    let mut components: Vec<_> =
        table.text(&format!("{prefix}layer"))?.into_iter().enumerate().map(component).collect();
    super::details::read(table, prefix, &mut components)?;
    Ok(components)
}

fn molecules(file: &Group, entries: usize) -> Result<Vec<Molecule>> {
    let table = Saved::open(file, "model/members", "entry")?;
    // Each molecule has a member.
    let count = table.links("molecule", table.rows)?.into_iter().max().map_or(0, |last| last + 1);
    let members = table.links("entry", entries)?.into_iter().zip(table.numbers("ratio")?);
    let members = table.grouped("molecule", count, members.map(|(entry, ratio)| Member { entry, ratio }))?;
    let table = Saved::open(file, "model/components", "layer")?;
    let components = table.grouped("molecule", count, components(&table, "")?.into_iter())?;
    let molecule = |(members, components): (_, Vec<Option<_>>)| Molecule {
        members,
        components: components.into_iter().flatten().collect(),
    };
    Ok(members.into_iter().zip(components).map(molecule).collect())
}

pub(super) fn intervals(table: &Saved, stem: &str, suffix: &str) -> Result<Vec<Option<[f64; 2]>>> {
    let [low, high] = ENDS.map(|end| table.optional(&format!("{stem}_{end}{suffix}")));
    Ok(low?.into_iter().zip(high?).map(|(low, high)| Some([low?, high?])).collect())
}

/// Each row's estimate. A flag that this release does not know is passed over.
fn estimates(table: &Saved) -> Result<Vec<Option<Estimate>>> {
    let ranges = PARAMETERS.iter().map(|(stem, unit)| intervals(table, stem, &format!("_{unit}")));
    let ranges = ranges.collect::<Result<Vec<_>>>()?;
    let (beam_column, beam_range) = (table.numbers("beam_column_cm2")?, intervals(table, "beam_column", "_cm2")?);
    let flags = table.text("flags")?;
    let known = (0..PARAMETERS.len()).map(Flag::AtBound);
    let known = known.chain([Flag::RatioAtBound, Flag::ThickLines, Flag::LooseTemperature, Flag::SizeDegenerate]);
    let estimate = |(row, component): (usize, Option<Component>)| {
        let flag = |name| known.clone().find(|&flag| flag_name(flag) == name);
        Some(Estimate {
            component: component?,
            intervals: std::array::from_fn(|at| ranges[at][row]),
            extra_intervals: Default::default(),
            beam_column_cm2: beam_column[row],
            beam_column_interval: beam_range[row],
            flags: flags[row].split_whitespace().filter_map(flag).collect(),
        })
    };
    let mut estimates: Vec<_> = components(table, "")?.into_iter().enumerate().map(estimate).collect();
    super::details::read_intervals(table, &mut estimates)?;
    Ok(estimates)
}

fn verdicts(file: &Group, entries: usize) -> Result<Vec<Verdict>> {
    let table = Saved::open(file, "species", "entry")?;
    let (entry, parent) = (table.links("entry", entries)?, table.optional_links("parent_entry", entries)?);
    let (status, mut reason, number) = (table.text("status")?, table.text("reason")?, table.counts("component")?);
    let (score, third_score) = (table.numbers("score")?, table.optional("third_score")?);
    let (false_probability, limit) = (table.optional("false_probability")?, components(&table, "limit_")?);
    let (ratio, ratio_range) = (table.numbers("ratio")?, intervals(&table, "ratio", "")?);
    let (clean, blended) = (table.counts("clean_lines")?, table.counts("blended_lines")?);
    let missing = table.counts("missing_lines")?;
    let mut verdicts: Vec<Verdict> = Vec::new();
    for (row, estimate) in estimates(&table)?.into_iter().enumerate() {
        if let Some(verdict) = verdicts.last_mut().filter(|_| number[row] > 1) {
            verdict.components.extend(estimate);
            continue;
        }
        let statuses = [Status::Accepted, Status::Candidate, Status::Rejected];
        let Some(status) = statuses.into_iter().find(|known| known.name() == status[row]) else {
            bail!("/species/status holds {:?}, which is not accepted, candidate or rejected", status[row]);
        };
        verdicts.push(Verdict {
            entry: entry[row],
            status,
            reason: take(&mut reason[row]),
            components: estimate.into_iter().collect(),
            score: score[row],
            third_score: third_score[row],
            false_probability: false_probability[row],
            counts: LineCounts { clean: clean[row], blended: blended[row], missing: missing[row] },
            kin: parent[row].map(|parent| Ratio { parent, value: ratio[row], interval: ratio_range[row] }),
            upper_limit: limit[row],
        });
    }
    Ok(verdicts)
}

fn features(file: &Group, entries: &[Entry]) -> Result<Vec<Feature>> {
    let table = Saved::open(file, "lines", "freq_mhz")?;
    let (freq_mhz, peak_k, snr) = (table.numbers("freq_mhz")?, table.numbers("peak_k")?, table.numbers("snr")?);
    let (share, opacity, score) = (table.numbers("share")?, table.numbers("opacity")?, table.numbers("score")?);
    let (entry, line) = (table.optional_links("entry", entries.len())?, table.counts("entry_line")?);
    let blends = Saved::open(file, "blends", "line")?;
    let others = blends.links("entry", entries.len())?.into_iter().zip(blends.numbers("share")?);
    let features = blends.grouped("line", table.rows, others)?.into_iter().enumerate().map(|(row, others)| {
        let known = entry[row].is_none_or(|entry| line[row] < entries[entry].lines.len());
        ensure!(known, "/lines/entry_line points past the entry's last line");
        let carrier =
            |entry| Carrier { entry, line: line[row], share: share[row], opacity: opacity[row], score: score[row] };
        let carrier = entry[row].map(carrier);
        Ok(Feature { freq_mhz: freq_mhz[row], peak_k: peak_k[row], snr: snr[row], carrier, others })
    });
    features.collect()
}
