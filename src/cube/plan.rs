//! All that decides the fit of a pixel, besides its own spectrum.

use super::pixel::Probe;
use super::start::{Home, Start, is_cloud};
use super::template::{Line, Template};
use crate::catalog::Entry;
use crate::forward::{ForwardModel, line_opacity};
use crate::identify::findings::Findings;
use crate::inference::least_squares::Scatter;
use crate::inference::{ParameterMap, search};
use crate::measure::{self, groups};
use crate::physics::C_KMS;
use crate::settings::Settings;
use crate::source::{Component, Layer, Molecule, Parameter};
use crate::survey::band::Band;
use crate::survey::cube::Access;
use crate::survey::noise::quantile;
use crate::survey::{Frame, Survey, Window};
use serde::{Deserialize, Serialize};

/// Binning leaves this many channels across a line: lines away from the reference pixel are often narrower.
const CHANNELS_PER_FWHM: f64 = 6.0;
/// How far, in e-folds, a size, a temperature or a width is expected to be from that where the molecule was identified.
/// Without it, noise would decide between values that a pixel's lines cannot tell apart.
const PRIOR_SIGMA: f64 = 0.7;
/// Gas away from a core is cooler than in it: in e-folds.
const COOLING: f64 = -0.9;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub access: Access,
    #[serde(with = "as_json")]
    pub settings: Settings,
    pub entries: Vec<Entry>,
    pub groups: Vec<Group>,
    pub frame: Frame,
    pub fwhm_kms: f64,
    pub bounds: [[f64; 2]; 5],
    /// The offsets at which gas has been seen.
    pub known_kms: Vec<f64>,
    /// The reference pixel's lines that are not the mapped molecules', and the offset of its gas.
    pub foreign: Option<(Template, f64)>,
    /// How far the source's lines depart from the model.
    pub scatter: Scatter,
}

/// A molecule, or several that are tied.
#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    /// They start from, and expect, the values at its home.
    pub parameters: ParameterMap,
    pub home: Home,
    pub role: Role,
    /// False if it is fitted only because its lines blend with those of a listed molecule.
    pub is_mapped: bool,
    pub trials: Vec<Trial>,
    /// For each part, the line whose intensity is mapped.
    pub line_mhz: Vec<Option<f64>>,
    /// That of its own lines, if its home has shown it.
    pub scatter: Option<Scatter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Source,
    /// A copy of the group before it, for pixels that have a second velocity.
    Second,
    Cloud,
}

/// Gas that a pixel's fit may start from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub x: Vec<f64>,
    pub template: Template,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// The home's gas, with its strongest line about as bright as the noise.
    Thin,
    /// The same, cooler.
    Cool,
    /// The home's gas as it is.
    Home,
    /// Cold gas in front of something brighter.
    Absorbing,
}

impl Plan {
    pub fn new(settings: &Settings, access: Access, reference: &Survey, mut start: Start) -> (ForwardModel, Self) {
        let band = plain_band(settings, reference, start.fwhm_kms);
        let bounds = start.bounds(&settings.bounds, band.beam_arcsec());
        start.obey(&settings.bounds, &bounds);
        start.keep_ties_of_states();
        let Start { mut entries, specs, homes, v_lsr_kms, fwhm_kms, mut known_kms, mapped, .. } = start;
        let is_fitted = |entry: &usize| specs.iter().any(|spec| spec.has(*entry));
        entries.iter_mut().enumerate().filter(|(at, _)| !is_fitted(at)).for_each(|(_, entry)| entry.lines.clear());
        let forward = ForwardModel::of_placed_lines(band, &entries, v_lsr_kms, fwhm_kms);
        let findings = Findings { bounds, entries, ..Findings::default() };
        let mut all = Vec::new();
        for groups::Group { mut parameters, specs: members, .. } in groups::of(&specs, &findings) {
            for (values, _) in parameters.parts.iter().flat_map(|part| &part.components) {
                for at in [Parameter::Size, Parameter::TEx, Parameter::Fwhm].map(|parameter| values[parameter]) {
                    parameters.variables[at].prior.iter_mut().for_each(|[_, sigma]| *sigma = sigma.min(PRIOR_SIGMA));
                }
            }
            let molecules: Vec<&Molecule> = members.iter().map(|&at| &specs[at].molecule).collect();
            let role = if molecules.iter().all(|molecule| is_cloud(molecule)) { Role::Cloud } else { Role::Source };
            let is_single = |molecule: &&Molecule| {
                let is_counted =
                    settings.components.contains_key(findings.entries[molecule.members[0].entry].formula());
                matches!(molecule.components[..], [gas] if !gas.foreground && !gas.is_zoned()) && !is_counted
            };
            let (trials, line_mhz, scatter) = Default::default();
            let group = Group {
                parameters,
                home: homes[members[0]],
                role,
                is_mapped: members[0] < mapped,
                trials,
                line_mhz,
                scatter,
            };
            let [low, high] = group.shifts_kms();
            let second =
                (low < high && molecules.iter().all(is_single)).then(|| Group { role: Role::Second, ..group.clone() });
            all.extend([group].into_iter().chain(second));
        }
        known_kms.extend(homes.iter().map(|home| home.offset_kms));
        let (entries, frame) = (findings.entries, reference.frame);
        let mut settings =
            Settings { spectra: Vec::new(), catalog: Vec::new(), mask: None, priors: None, ..settings.clone() };
        // An error of calibration moves all pixels together, so it is no part of one pixel's error unless it is stated.
        settings.numbers.calibration_error.get_or_insert(0.0);
        settings.numbers.window_calibration_error.get_or_insert(0.0);
        let (foreign, scatter) = (None, measure::USUAL);
        let mut plan =
            Self { access, settings, entries, groups: all, frame, fwhm_kms, bounds, known_kms, foreign, scatter };
        plan.prepare(&forward);
        (forward, plan)
    }

    /// The molecules that each pixel starts from.
    pub fn molecules(&self) -> Vec<Molecule> {
        let firsts = self.groups.iter().filter(|group| group.role != Role::Second);
        firsts.flat_map(|group| group.parameters.molecules(&group.parameters.start())).collect()
    }

    /// The names of the molecules that are fitted and not mapped.
    pub fn blends(&self) -> Vec<&str> {
        let blends = self.groups.iter().filter(|group| !group.is_mapped && group.role != Role::Second);
        blends.map(|group| self.entries[group.parameters.parts[0].members[0].0].formula()).collect()
    }

    /// Has each group start from what its home's fit measured. The first probe is of the reference pixel.
    ///
    /// The scatter of gas that `is_uniform` is not drawn towards that of real sources.
    pub fn learn(&mut self, forward: &ForwardModel, probes: &[([usize; 2], Probe)], is_uniform: bool) {
        for (pixel, probe) in probes {
            for index in 0..self.groups.len() {
                // A second velocity expects what the first does.
                let fit = &probe.fits[index - usize::from(self.groups[index].role == Role::Second)];
                let group = &mut self.groups[index];
                let Some(fit) = fit.as_ref().filter(|_| group.home.pixel == *pixel) else { continue };
                for (variable, value) in group.parameters.variables.iter_mut().zip(&fit.measured) {
                    if let Some(x) = *value {
                        (variable.start, variable.prior) = (x, variable.prior.map(|[_, sigma]| [x, sigma]));
                    }
                }
                (group.home.offset_kms, group.scatter) = (fit.offset_kms, Some(fit.scatter));
            }
            self.known_kms.extend(&probe.velocities_kms);
        }
        self.known_kms.sort_by(f64::total_cmp);
        self.known_kms.dedup_by(|next, last| *next - *last < 0.5 * self.fwhm_kms);
        if let Some((_, reference)) = probes.first() {
            let line = |&(channel, height_k): &(usize, f32)| Line::new(&forward.band, channel as f32, height_k);
            let lines = reference.unexplained.iter().filter(|feature| feature.1 > 0.0).map(line).collect();
            let offset_kms = reference.velocities_kms.first().copied().unwrap_or(self.groups[0].home.offset_kms);
            self.foreign = Some((Template { lines, sign: 1.0 }, offset_kms));
            let own = reference.fits.iter().flatten().map(|fit| fit.scatter).filter(|_| is_uniform);
            self.scatter = own.min_by(|a, b| a.strength.total_cmp(&b.strength)).unwrap_or(reference.scatter);
        }
        self.prepare(forward);
    }

    fn prepare(&mut self, forward: &ForwardModel) {
        // What is in emission at one place must not be taken for absorption because another has a continuum.
        let mut band = forward.band.clone();
        band.segments.iter_mut().for_each(|segment| segment.continuum_k = 0.0);
        let forward = forward.with_band(band);
        for index in 0..self.groups.len() {
            self.groups[index].trials = match self.groups[index].role {
                Role::Second => self.groups[index - 1].trials.clone(),
                _ => self.groups[index].trials(&forward),
            };
            let group = &mut self.groups[index];
            let strongest = |molecule: Molecule| {
                let (entry, gas) = (&self.entries[molecule.members[0].entry], molecule.components[0]);
                let seen = entry.lines.iter().filter(|line| {
                    line.is_placed_within(self.fwhm_kms) && forward.channel_of(line.rest_mhz, gas.offset_kms).is_some()
                });
                let opacities = seen.map(|line| (line_opacity(entry, line, &gas), line.rest_mhz));
                opacities.max_by(|a, b| a.0.total_cmp(&b.0)).map(|line| line.1)
            };
            group.line_mhz = group.parameters.molecules(&group.parameters.start()).into_iter().map(strongest).collect();
        }
    }
}

impl Group {
    fn offset(&self) -> usize {
        self.parameters.parts[0].components[0].0[Parameter::Offset]
    }

    /// The velocity of the pixel's gas as a whole, if this molecule lies against it as it does at its home.
    pub fn bulk_kms(&self, fit: &ParameterMap) -> f64 {
        self.home.offset_kms + fit.variables[self.offset()].start - self.parameters.variables[self.offset()].start
    }

    /// How far its bounds let it move from its home's velocity.
    pub fn shifts_kms(&self) -> [f64; 2] {
        let offsets = self.parameters.parts.iter().flat_map(|part| &part.components);
        offsets
            .map(|(values, _)| self.parameters.variables[values[Parameter::Offset]])
            .fold([0.0; 2], |[low, high], at| [low.min(at.bounds[0] - at.start), high.max(at.bounds[1] - at.start)])
    }

    fn trials(&self, forward: &ForwardModel) -> Vec<Trial> {
        let (parameters, start) = (&self.parameters, self.parameters.start());
        let spectrum = |x: &[f64]| {
            // A cloud absorbs where gas as cold would emit.
            let lit =
                |gas: Component| Component { foreground: false, t_ex_k: gas.t_ex_k.max(6.0), size_arcsec: 1e4, ..gas };
            let shown = |layer: Layer| if self.role == Role::Cloud { lit(layer.component) } else { layer.component };
            forward
                .spectrum(parameters.layers_at(x).into_iter().map(|layer| Layer { component: shown(layer), ..layer }))
        };
        let thin = |kind: Kind, mut x: Vec<f64>| {
            for _ in 0..8 {
                let sigmas = spectrum(&x).into_iter().zip(&forward.band.noise_k).map(|(k, noise_k)| k.abs() / noise_k);
                // Bright enough that its weaker lines are drawn.
                let step = (2.0 / f64::from(sigmas.fold(0.01, f32::max))).ln();
                x = search::moved(parameters, &x, Parameter::Column, step);
                if step.abs() < 0.3 {
                    break;
                }
            }
            Trial { template: Template::new(forward, &spectrum(&x)), x, kind }
        };
        let absorbing = |trial: &Trial| Trial {
            x: trial.x.clone(),
            template: Template { sign: -1.0, ..trial.template.clone() },
            kind: Kind::Absorbing,
        };
        let warm = thin(Kind::Thin, start.clone());
        if self.role == Role::Cloud {
            return vec![absorbing(&warm)];
        }
        let cool = thin(Kind::Cool, search::moved(parameters, &start, Parameter::TEx, COOLING));
        let home = Trial { template: Template::new(forward, &spectrum(&start)), x: start, kind: Kind::Home };
        let cold = absorbing(&cool);
        vec![warm, cool, home, cold]
    }
}

/// The reference pixel's band, with the usual noise where it is blank.
fn plain_band(settings: &Settings, reference: &Survey, fwhm_kms: f64) -> Band {
    let channels_per_fwhm = |window: &Window| fwhm_kms / C_KMS * window.first_mhz / window.step_mhz;
    let bin = |window: &Window| settings.bin.unwrap_or((channels_per_fwhm(window) / CHANNELS_PER_FWHM) as usize);
    let mut band = Band::new(reference, bin);
    let live = band.noise_k.iter().zip(&band.data_k).filter(|(_, data_k)| !data_k.is_nan());
    let usual_k = quantile(&mut live.map(|(noise_k, _)| *noise_k).collect(), 0.5).unwrap_or(1.0);
    for segment in band.segments.iter().filter(|at| band.data_k[at.channels()].iter().all(|k| k.is_nan())) {
        band.noise_k[segment.channels()].fill(usual_k);
    }
    band
}

/// Settings take several spellings, which only a format that describes itself can tell apart.
mod as_json {
    use crate::settings::Settings;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(settings: &Settings, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&serde_json::to_string(settings).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Settings, D::Error> {
        serde_json::from_str(&String::deserialize(input)?).map_err(de::Error::custom)
    }
}
