//! What both methods need to know before they fit: the kind of source, its velocity, its line width, and the binning.

mod bright_lines;
mod source;
mod velocity;

use crate::catalog::chemistry::Chemistry;
use crate::catalog::{Entry, resolve_hyperfine};
use crate::physics::{C_KMS, VELOCITY_REACH_KMS, combined_kms, offset_kms, radio_kms, redshift};
use crate::settings::{Bounds, Settings};
use crate::survey::band::Band;
use crate::survey::{Frame, Survey, Window};
use source::{Finder, Source};
use velocity::Prior;

/// Where a source of unknown velocity is sought: from the Galactic centre's fastest gas to galaxies at 140 Mpc.
const SEARCHED_KMS: [f64; 2] = [-1000.0, 10_000.0];

/// That a stated velocity is quite wrong.
const MISSTATED: f64 = 0.01;
/// Noise never reaches this.
const SURE_SIGMAS: f32 = 7.0;
/// Assumed where no line is strong enough to measure.
const USUAL_FWHM_KMS: f64 = 5.0;
/// Binning leaves about this many channels across a line.
const CHANNELS_PER_FWHM: f64 = 2.7;
/// The same for a line whose edges and horns must show.
const CHANNELS_PER_SHELL: f64 = 6.0;

/// A continuum that is only known from a trough is taken to be this many times as bright as the trough is deep.
const CONTINUUM_PER_DEPTH: f64 = 1.2;

/// Starts the sentence that says that the continuum is a guess.
pub const GUESSED_CONTINUUM: &str = "No continuum is stated, but";
/// Starts the sentence that says why a run found no source.
pub const UNNAMED: &str = "No source is found:";

#[derive(Default)]
pub struct Conditions {
    pub fwhm_kms: f64,
    pub v_lsr_kms: f64,
    /// Of most of the gas, from `v_lsr_kms`.
    pub offset_kms: f64,
    /// Whether the bright lines show that there is a source at this velocity.
    pub has_source: bool,
    /// Whether the lines are mainly in absorption.
    pub absorbs: bool,
    /// Whether they have the steep sides and the horns of an expanding shell.
    pub has_sharp_edges: bool,
    /// The probability of each of the priors' kinds of source, in their order.
    pub kinds: Vec<f64>,
    /// For each entry, how bright the priors make its best line, beside the faintest that are seen. Empty with no source.
    pub visibility: Vec<f64>,
    /// Each value that was found or assumed, a sentence each.
    pub assumptions: Vec<String>,
    /// For the windows that have none.
    continuum_k: f64,
    frame: Frame,
}

/// The least and the greatest velocity that the source may have.
pub fn searched_kms(settings: &Settings) -> [f64; 2] {
    settings
        .v_lsr_kms
        .map(|kms| [kms; 2])
        .or(settings.redshift_range.map(|range| range.map(radio_kms)))
        .unwrap_or(SEARCHED_KMS)
}

impl Conditions {
    /// Entries whose hyperfine structure the lines resolve are replaced with their twins that have it.
    pub fn find(settings: &Settings, chemistry: &Chemistry, survey: &Survey, entries: &mut [Entry]) -> Self {
        let lines = bright_lines::find(&survey.windows);
        // Beside a few real lines, a wide band has as many narrow peaks of noise.
        let sure: Vec<_> = lines.iter().copied().filter(|line| line.sigmas > SURE_SIGMAS).collect();
        let rough_kms =
            [&sure, &lines].into_iter().find(|some| !some.is_empty()).map(|some| source::typical(some).fwhm_kms);
        resolve_hyperfine(entries, settings.fwhm_kms.or(rough_kms).unwrap_or(USUAL_FWHM_KMS), survey);
        let finder = Finder::new(chemistry, entries, &survey.windows, lines);
        let source = locate(settings, &finder);
        let has_source = source.as_ref().is_some_and(Source::is_real);
        let mut found = Self { has_source, frame: survey.frame, ..Self::default() };
        if let Some(Source { velocity_kms, ln_factor, polarity, fwhm_kms, lines, .. }) = &source {
            log::debug!(
                "a source has ln B {ln_factor:.1} at {velocity_kms:.1} km/s, with sign {polarity}, {fwhm_kms:.2} km/s wide, from {} of {} lines",
                lines.len(),
                finder.lines.len()
            );
        }
        found.take_width(settings, source.as_ref().map(|source| source.fwhm_kms));
        found.take_velocity(settings, source.as_ref(), finder.lines.len());
        found.absorbs = source.as_ref().is_some_and(|source| source.polarity < 0.0);
        if let Some(source) = source.as_ref().filter(|_| has_source) {
            found.take_continuum(survey, finder.deepest_trough_k(source));
            found.visibility.clone_from(&source.visibility);
        }
        found.kinds = source
            .map_or_else(|| chemistry.kinds.values().map(|kind| kind.probability).collect(), |source| source.kinds);
        found
    }

    fn take_continuum(&mut self, survey: &Survey, depth_k: Option<f32>) {
        let Some(depth_k) = depth_k.filter(|_| survey.windows.iter().all(|window| window.continuum_k == 0.0)) else {
            return;
        };
        self.continuum_k = CONTINUUM_PER_DEPTH * f64::from(depth_k);
        self.assumptions.push(format!(
            "{GUESSED_CONTINUUM} a line absorbs {depth_k:.2} K, so one of {:.2} K is assumed. Columns depend on it: give \
             continuum_k.",
            self.continuum_k
        ));
    }

    fn take_width(&mut self, settings: &Settings, found_kms: Option<f64>) {
        let [least, most] = settings.bounds.fwhm_kms.unwrap_or([0.0, f64::MAX]);
        let kms = settings.fwhm_kms.unwrap_or(found_kms.unwrap_or(USUAL_FWHM_KMS).clamp(least, most));
        self.fwhm_kms = kms;
        self.assumptions.extend(settings.fwhm_kms.is_none().then(|| match found_kms {
            Some(_) => format!("The typical line width is {kms:.2} km/s, from the bright lines."),
            None => format!("No line is strong enough to measure, so a line width of {kms:.2} km/s is assumed."),
        }));
    }

    fn take_velocity(&mut self, settings: &Settings, source: Option<&Source>, bright_lines: usize) {
        let favoured_kms = source.filter(|source| source.ln_factor > 0.0).map(|source| source.velocity_kms);
        let [least_kms, most_kms] = searched_kms(settings);
        // Adding zero makes a negative zero print as a plain one.
        let rounded_kms = favoured_kms.map_or(0f64.clamp(least_kms, most_kms), |kms| (10.0 * kms).round() / 10.0 + 0.0);
        let kms = settings.v_lsr_kms.unwrap_or(rounded_kms);
        self.v_lsr_kms = kms;
        self.offset_kms = favoured_kms.filter(|_| self.has_source).map_or(0.0, |found_kms| offset_kms(kms, found_kms));
        let (name, shown_kms) = (self.frame.velocity_name(), self.frame.velocity_kms(kms));
        let z = if shown_kms > 1000.0 { format!(" (z = {:.6})", redshift(shown_kms)) } else { String::new() };
        let place = format!("{shown_kms:.1} km/s{z}");
        let remedy = "Check the frequency axis, its unit and its frame, and that the catalogue covers the band";
        let sentence = match (self.has_source, settings.v_lsr_kms) {
            (true, None) => {
                format!("{name} is {place}, where the bright lines fall on those of likely molecules.")
            }
            (true, Some(_)) if self.offset_kms.abs() < 2.0 * self.fwhm_kms => return,
            (true, Some(_)) => {
                format!("The lines are {:+.1} km/s from the stated {name} of {place}. Check it.", self.offset_kms)
            }
            _ if bright_lines == 0 => format!("{UNNAMED} no line stands out of the noise."),
            (false, None) => format!(
                "{UNNAMED} no velocity from {least_kms:.0} to {most_kms:.0} km/s puts the bright lines on those of likely \
                 molecules better than chance would. Give v_lsr_kms, or a range of redshifts. {remedy}."
            ),
            (false, Some(_)) => format!(
                "{UNNAMED} at {name} = {place}, the bright lines fall on those of likely molecules no better than chance would. \
                 Leave the velocity out to have it found. {remedy}."
            ),
        };
        self.assumptions.push(sentence);
    }

    /// For lines of a known width.
    pub fn of_width(fwhm_kms: f64) -> Self {
        Self { fwhm_kms, ..Self::default() }
    }

    /// The band with a few channels across each line, unless the user chose the binning.
    pub fn resolved_band(&self, settings: &Settings, survey: &Survey) -> Band {
        let wanted = if self.has_sharp_edges { CHANNELS_PER_SHELL } else { CHANNELS_PER_FWHM };
        let bin = |window: &Window| (self.channels_per_fwhm(window) / wanted).round() as usize;
        let mut band = Band::new(survey, |window| settings.bin.unwrap_or(bin(window)));
        band.segments.iter_mut().for_each(|segment| segment.continuum_k += self.continuum_k);
        band
    }

    /// A third of the way up the window, since lines are narrowest at its low end.
    pub fn channels_per_fwhm(&self, window: &Window) -> f64 {
        self.fwhm_kms / C_KMS * window.freq_mhz(window.temp_k.len() as f64 / 3.0) / window.step_mhz
    }

    /// The user's bounds, and a method's own where there are none.
    pub fn bounds(&mut self, stated: &Bounds, defaults: [[f64; 2]; 5]) -> [[f64; 2]; 5] {
        let stated = [stated.size_arcsec, stated.t_ex_k, stated.column_cm2, stated.fwhm_kms, stated.offset_kms];
        let bounds: [[f64; 2]; 5] = std::array::from_fn(|index| stated[index].unwrap_or(defaults[index]));
        let [size, t, column, fwhm, offset] = bounds;
        self.assumptions.push(format!(
            "The bounds are: size {:.3} to {:.0} arcsec, T_ex {:.0} to {:.0} K, column {:.0e} to {:.0e} cm-2, \
             FWHM {:.2} to {:.1} km/s, offset {:.1} to {:.1} km/s.",
            size[0], size[1], t[0], t[1], column[0], column[1], fwhm[0], fwhm[1], offset[0], offset[1]
        ));
        bounds
    }

    /// Says how the data was binned, and what its noise is.
    pub fn describe(&mut self, band: &Band, was_measured: bool) {
        let range = |values: &mut dyn Iterator<Item = f32>, text: fn(f32) -> String| {
            let (least, most) =
                values.fold((f32::MAX, 0f32), |(least, most), value| (least.min(value), most.max(value)));
            let [least, most] = [least, most].map(text);
            if least == most { least } else { format!("{least} to {most}") }
        };
        let bins = range(&mut band.segments.iter().map(|segment| segment.bin as f32), |bin| bin.to_string());
        let in_use = band.noise_k.iter().zip(&band.data_k).filter(|(_, data_k)| !data_k.is_nan());
        let three_digits = |k: f32| format!("{k:.0$}", (2.0 - k.log10().floor()).clamp(0.0, 9.0) as usize);
        let noise_k = range(&mut in_use.map(|(noise_k, _)| *noise_k), three_digits);
        let unit = if bins == "1" { "channel" } else { "channels" };
        let is_stated = band.segments.iter().all(|segment| segment.stated_noise_k.is_some());
        let how = if is_stated && !was_measured { "from the stated noise" } else { "as measured" };
        self.assumptions.push(format!("The noise is {noise_k} K, {how}, in bins of {bins} {unit}."));
    }
}

/// Near the stated velocity or, if nothing is there, as far from it as the catalogue's lines were read.
fn locate(settings: &Settings, finder: &Finder) -> Option<Source> {
    let Some(stated_kms) = settings.v_lsr_kms else {
        return finder.find(|_| Prior { range_kms: searched_kms(settings), stated_kms: None });
    };
    let around = |reach_kms: f64, scale_kms: f64| Prior {
        range_kms: [-reach_kms, reach_kms].map(|kms| combined_kms(stated_kms, kms)),
        stated_kms: Some([stated_kms, combined_kms(stated_kms, scale_kms) - stated_kms]),
    };
    let near = finder.find(|fwhm_kms| around((1.5 * fwhm_kms).clamp(1.0, VELOCITY_REACH_KMS), 0.2 * fwhm_kms))?;
    if near.is_real() {
        return Some(near);
    }
    let far = finder.find(|_| around(VELOCITY_REACH_KMS, 30.0))?;
    let far = Source { ln_factor: far.ln_factor + MISSTATED.ln(), ..far };
    Some(if far.is_real() { far } else { near })
}
