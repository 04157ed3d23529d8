//! From the files that the settings name to a survey.

use super::convert::Conversion;
use super::format::Format;
use super::frame::Frame;
use super::grid::{Grid, MIN_CHANNELS};
use super::trace::Trace;
use super::{Survey, Window, class, clean, fits, hdf5, overlap, select, text};
use crate::cores;
use crate::error::{Blame, ErrorKind};
use crate::settings::{Settings, Spectrum};
use anyhow::{Context, Result, ensure};
use std::path::Path;

/// A file is refused if under this share of its channels have values, unless that is still this many.
const LEAST_LIVE: (f64, usize) = (0.05, 500);

/// Reads every spectrum, in MHz and K, on even channels, with each frequency in one window only.
pub fn load(settings: &Settings) -> Result<Survey> {
    let files = cores::map(&settings.spectra, read);
    assemble(files, &settings.spectra).blame(ErrorKind::Spectrum)
}

/// A window, and what decides how it is repaired.
struct Rough<'a> {
    window: Window,
    options: &'a Spectrum,
    is_clean: bool,
}

pub(super) fn assemble(files: Vec<Result<Vec<Trace>>>, spectra: &[Spectrum]) -> Result<Survey> {
    let frame = files.iter().flatten().flatten().map(|trace| trace.stated.frame).fold(Frame::default(), Frame::or);
    let files = cores::map(files.into_iter().zip(spectra), |(traces, one)| windows_of(traces?, one, frame));
    let (mut rough, mut notes) = (Vec::new(), Notes::default());
    for (spectrum, file) in spectra.iter().zip(files) {
        let (read, said) = file.with_context(|| format!("cannot read {}", spectrum.file.display()))?;
        rough.extend(read);
        notes.add(&name_of(&spectrum.file), said);
    }
    let windows = repaired(rough, &mut notes);
    for spectrum in spectra {
        let is_missed = |[low, high]: &&[f64; 2]| {
            windows.iter().map(Window::range_mhz).all(|[first, last]| *high < first || last < *low)
        };
        let missed = spectrum.mask_mhz.iter().filter(is_missed);
        notes
            .add(&name_of(&spectrum.file), missed.map(|range| format!("mask_mhz = {range:?} is outside every window")));
    }
    let shares = overlap::share_out(&windows);
    let mut kept = vec![0; windows.len()];
    shares.iter().for_each(|(index, channels)| kept[*index] += live(&windows[*index].temp_k[channels.clone()]));
    for (window, kept) in windows.iter().zip(kept).filter(|(window, kept)| *kept < live(&window.temp_k)) {
        let what = if kept == 0 { "not used, since other windows cover it" } else { "trimmed where windows overlap" };
        notes.add(&window.name, [what.to_owned()]);
    }
    let windows: Vec<_> = shares.into_iter().map(|(index, channels)| windows[index].part(channels)).collect();
    ensure!(!windows.is_empty(), "no window has {MIN_CHANNELS} channels that are not blank");
    Ok(Survey { windows, notes: notes.sentences(), frame })
}

fn repaired(mut rough: Vec<Rough>, notes: &mut Notes) -> Vec<Window> {
    fn suspect<'a>(rough: &'a mut [Rough]) -> Vec<&'a mut Window> {
        let wanted = rough.iter_mut().filter(|one| one.options.repair.unwrap_or(!one.is_clean));
        wanted.map(|one| &mut one.window).collect()
    }
    // A continuum that was fitted first would follow part of a wave, and round off a step.
    let mut remarks = clean::flatten_baselines(&mut suspect(&mut rough));
    remarks.extend(
        cores::map(&mut rough, |one| {
            let mut said = Vec::new();
            repair(&mut one.window, one.options, one.is_clean, &mut said);
            said.into_iter().map(|sentence| (sentence, vec![name_of(&one.options.file)])).collect::<Vec<_>>()
        })
        .concat(),
    );
    remarks.extend(clean::blank_spikes(&mut suspect(&mut rough)));
    for (sentence, names) in remarks {
        names.iter().for_each(|name| notes.add(name, [sentence.clone()]));
    }
    rough.into_iter().map(|one| one.window).collect()
}

fn live(temp_k: &[f32]) -> usize {
    temp_k.iter().filter(|temp| temp.is_finite()).count()
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn read(spectrum: &Spectrum) -> Result<Vec<Trace>> {
    let (format, file) = Format::open(&spectrum.file)?;
    let is_fits = format == Format::Fits;
    let for_cubes = spectrum.pixel.is_some() || spectrum.radius_arcsec.is_some() || spectrum.continuum_file.is_some();
    ensure!(is_fits || !for_cubes, "pixel, radius_arcsec and continuum_file are for FITS cubes, and this is not one");
    let has_rows = is_fits || format == Format::Class;
    ensure!(has_rows || spectrum.rows.is_empty(), "rows is for SDFITS and CLASS files: choose with select");
    let mut traces = match format {
        Format::Fits => fits::read(file.path(), spectrum),
        Format::Hdf5 => hdf5::guarded(file.path(), || hdf5::read(file.path(), spectrum)),
        Format::Class => class::read(file.path(), spectrum),
        Format::Text => text::read(file.path(), spectrum),
    }?;
    select::ensure_distinct(&traces)?;
    if let [only] = traces.as_mut_slice() {
        only.part = None;
    }
    Ok(traces)
}

/// A file's windows, and the remarks on them.
fn windows_of(mut traces: Vec<Trace>, spectrum: &Spectrum, frame: Frame) -> Result<(Vec<Rough<'_>>, Vec<String>)> {
    traces.iter_mut().for_each(|trace| clean::blank_marks(&mut trace.values));
    let channels: usize = traces.iter().map(|trace| trace.values.len()).sum();
    let filled: usize = traces.iter().map(|trace| live(&trace.values)).sum();
    ensure!(
        filled >= LEAST_LIVE.1 || filled as f64 >= LEAST_LIVE.0 * channels as f64,
        "{} of its {channels} channels are blank: check the file, and that the right column or pixel is read",
        channels - filled
    );
    let convert = |trace: Trace| {
        let (part, mut said) = (trace.part.clone(), Vec::new());
        let made = to_windows(trace, spectrum, frame, &mut said);
        (if let Some(part) = part { made.context(part) } else { made }, said)
    };
    let (mut windows, mut notes) = (Vec::new(), Vec::new());
    for (made, said) in cores::map(traces, convert) {
        windows.extend(made?);
        notes.extend(said);
    }
    let blank = windows.iter().filter(|one| live(&one.window.temp_k) == 0);
    notes.extend(blank.map(|one| format!("{} is blank throughout, and was left out", one.window.name)));
    windows.retain(|one| live(&one.window.temp_k) > 0);
    ensure!(!windows.is_empty(), "every channel is blank or masked");
    Ok((windows, notes))
}

fn to_windows<'a>(
    mut trace: Trace,
    options: &'a Spectrum,
    frame: Frame,
    notes: &mut Vec<String>,
) -> Result<Vec<Rough<'a>>> {
    let count = trace.axis.len();
    ensure!(count >= MIN_CHANNELS, "it has {count} channels, and a spectrum needs {MIN_CHANNELS} or more");
    let stated = &mut trace.stated;
    notes.append(&mut stated.notes);
    let mut conversion = Conversion::new(&trace.axis, stated, options, notes)?;
    conversion.align(stated.frame, frame, notes)?;
    if !stated.is_clean && clean::blank_padding(&mut trace.values) > 0 {
        notes.push("runs of one value were blanked as padding".into());
    }
    let grids = Grid::all(&conversion.freq_mhz);
    ensure!(!grids.is_empty(), "its axis has no stretch of {MIN_CHANNELS} different frequencies: check the columns");
    let used: usize = grids.iter().map(|grid| grid.sources().count()).sum();
    if grids.iter().any(|grid| grid.is_resampled) {
        notes.push("uneven channels were averaged onto an even axis".into());
    } else if used < count {
        notes.push(format!("{} stray channels, far from all others, were dropped", count - used));
    }
    let name = name_of(&options.file) + &trace.part.map(|part| format!(" {part}")).unwrap_or_default();
    let to_window = |grid: &Grid| {
        let window = conversion.window(&name, grid, &trace.values, stated, options);
        Rough { window, options, is_clean: stated.is_clean }
    };
    Ok(grids.iter().map(to_window).collect())
}

/// Takes out a continuum and bad edges, and says whether there was a continuum.
pub(super) fn repair(window: &mut Window, options: &Spectrum, is_clean: bool, notes: &mut Vec<String>) -> bool {
    let had_continuum = clean::subtract_continuum(window, options.subtract_continuum.or(is_clean.then_some(false)));
    if had_continuum {
        notes.push("the continuum was still present, and was subtracted (see subtract_continuum)".into());
    }
    if options.trim_channels.is_none() && !is_clean && clean::blank_bad_edges(&mut window.temp_k, had_continuum) {
        notes.push("bad channels at the edge were blanked (see trim_channels)".into());
    }
    had_continuum
}

/// Remarks, each with the files that it is about.
#[derive(Default)]
pub(super) struct Notes(Vec<(String, Vec<String>)>);

impl Notes {
    pub fn add(&mut self, name: &str, remarks: impl IntoIterator<Item = String>) {
        for remark in remarks {
            match self.0.iter_mut().find(|(known, _)| *known == remark) {
                Some((_, names)) if names.last().is_some_and(|last| last == name) => {}
                Some((_, names)) => names.push(name.into()),
                None => self.0.push((remark, vec![name.into()])),
            }
        }
    }

    pub fn sentences(self) -> Vec<String> {
        let sentence = |(remark, names): (String, Vec<String>)| match names.len() {
            ..=3 => format!("{}: {remark}.", names.join(", ")),
            count => format!("{} and {} more: {remark}.", names[0], count - 1),
        };
        self.0.into_iter().map(sentence).collect()
    }
}
