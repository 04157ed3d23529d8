//! What both methods need to know before they fit: the line width, the velocity and the binning.

use super::{velocity, width};
use crate::catalog::Entry;
use crate::physics::C_KMS;
use crate::settings::{Bounds, Settings};
use crate::survey::band::Band;
use crate::survey::{Frame, Survey, Window};

/// Assumed where no line is strong enough to measure.
const USUAL_FWHM_KMS: f64 = 5.0;
/// Binning leaves about this many channels across a line.
const CHANNELS_PER_FWHM: f64 = 2.7;

pub struct Conditions {
    pub fwhm_kms: f64,
    pub v_lsr_kms: f64,
    /// Of most of the emission, from `v_lsr_kms`.
    pub offset_kms: f64,
    /// Every prior is scaled by this until a molecule has been found. It is 1 where a source is plain.
    pub trust: f64,
    /// Each value that was found or assumed, a sentence each.
    pub assumptions: Vec<String>,
    frame: Frame,
}

impl Conditions {
    pub fn new(settings: &Settings, survey: &Survey) -> Self {
        let mut assumptions = Vec::new();
        let fwhm_kms = settings.fwhm_kms.unwrap_or_else(|| {
            let found_kms = width::fwhm_kms(survey);
            let [least, most] = settings.bounds.fwhm_kms.unwrap_or([0.0, 300.0]);
            let kms = found_kms.unwrap_or(USUAL_FWHM_KMS).clamp(least, most);
            assumptions.push(match found_kms {
                Some(_) => format!("The typical line width is {kms:.2} km/s, from the peaks."),
                None => format!("No peak is strong enough to measure, so a line width of {kms:.2} km/s is assumed."),
            });
            kms
        });
        Self {
            fwhm_kms,
            v_lsr_kms: settings.v_lsr_kms.unwrap_or(0.0),
            offset_kms: 0.0,
            trust: 0.0,
            assumptions,
            frame: survey.frame,
        }
    }

    /// The band with a few channels across each line, unless the user chose the binning.
    pub fn resolved_band(&self, settings: &Settings, survey: &Survey) -> Band {
        let bin = |window: &Window| (self.channels_per_fwhm(window) / CHANNELS_PER_FWHM).round() as usize;
        Band::new(survey, |window| settings.bin.unwrap_or(bin(window)))
    }

    /// A third of the way up the window, since lines are narrowest at its low end.
    pub fn channels_per_fwhm(&self, window: &Window) -> f64 {
        self.fwhm_kms / C_KMS * window.freq_mhz(window.temp_k.len() as f64 / 3.0) / window.step_mhz
    }

    pub fn locate_source(&mut self, settings: &Settings, band: &Band, entries: &[Entry]) {
        let source = velocity::scan(band, entries, self.fwhm_kms, settings.v_lsr_kms);
        // An entry's own lines have helped to choose the velocity, and must not count twice. So doubt weighs more than
        // once, and most where a thousand velocities were tried.
        let (power, least) = if settings.v_lsr_kms.is_some() { (2, 1e-4) } else { (4, 1e-6) };
        self.trust = source.probability.powi(power).max(least);
        let name = self.frame.velocity_name();
        let is_clear = source.probability > 0.5;
        if settings.v_lsr_kms.is_none() {
            // Adding zero makes a negative zero print as a plain one.
            self.v_lsr_kms = if source.is_favoured { (10.0 * source.velocity_kms).round() / 10.0 + 0.0 } else { 0.0 };
            let how = if is_clear {
                "where the lines of common molecules agree"
            } else {
                "a guess: no velocity stands out, so set v_lsr_kms if you know it"
            };
            self.assumptions.push(format!("{name} is {:.1} km/s, {how}.", self.frame.velocity_kms(self.v_lsr_kms)));
        } else if is_clear {
            self.offset_kms = source.velocity_kms - self.v_lsr_kms;
        } else {
            self.assumptions.push(format!(
                "The lines of common molecules do not stand out at {name} = {} km/s. Check it and the frequency axis, \
                 or leave it out to have it found.",
                (100.0 * self.frame.velocity_kms(self.v_lsr_kms)).round() / 100.0
            ));
        }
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
