//! Upper limits, and the parameters that they assume.

use super::Measurer;
use super::estimates::Parents;
use super::tasks::LimitTask;
use crate::catalog::Entry;
use crate::cores;
use crate::forward::{ForwardModel, line_opacity};
use crate::identify::findings::{Estimate, Findings, Flag, Status};
use crate::inference::FixedModel;
use crate::physics::{combined_kms, shifted_mhz};
use crate::settings::Settings;
use crate::source::{Component, Layer};
use anyhow::Result;

/// Where no molecule has a measured temperature: that at which ices evaporate.
const USUAL_K: f64 = 100.0;
pub const ASSUMPTION: &str = "Upper limits assume";

pub(super) fn fill_in(
    measurer: &mut Measurer,
    fixed: &FixedModel,
    settings: &Settings,
    findings: &mut Findings,
) -> Result<()> {
    let assumed = Assumed::new(settings, findings);
    let undetected =
        findings.verdicts.iter().enumerate().filter(|(_, verdict)| !assumed.modelled.contains(&verdict.entry));
    let layer = |entry: usize| {
        let component = assumed.component(entry);
        let column_cm2 = noise_column_cm2(&measurer.forward, &findings.entries[entry], &component)?;
        Some(Layer { entry, component: Component { column_cm2, ..component } })
    };
    let layers: Vec<(usize, Layer)> =
        cores::map(undetected, |(at, verdict)| Some((at, layer(verdict.entry)?))).into_iter().flatten().collect();
    let Component { size_arcsec, t_ex_k, fwhm_kms, offset_kms, .. } = assumed.typical;
    let jobs = layers.iter().map(|&(_, layer)| LimitTask { layer, scatter: measurer.scatter }).collect();
    findings.verdicts.iter_mut().for_each(|verdict| verdict.upper_limit = None);
    for (&(at, layer), column_cm2) in layers.iter().zip(measurer.run_all(fixed, jobs)?) {
        findings.verdicts[at].upper_limit = column_cm2.map(|column_cm2| Component { column_cm2, ..layer.component });
    }
    if !layers.is_empty() {
        // Adding zero turns -0 into 0.
        let offset_kms = (100.0 * offset_kms).round() / 100.0 + 0.0;
        findings.assumptions.push(format!(
            "{ASSUMPTION} the parent's parameters, or else {size_arcsec:.2}\", {t_ex_k:.0} K, a width of {fwhm_kms:.2} km/s and an offset of {offset_kms:.2} km/s."
        ));
    }
    Ok(())
}

/// The gas that an entry which is not seen would most likely be in.
pub struct Assumed<'a> {
    findings: &'a Findings,
    parents: Parents<'a>,
    pub modelled: Vec<usize>,
    pub typical: Component,
}

impl<'a> Assumed<'a> {
    pub fn new(settings: &'a Settings, findings: &'a Findings) -> Self {
        let modelled: Vec<usize> =
            findings.molecules.iter().flat_map(|molecule| &molecule.members).map(|member| member.entry).collect();
        Self {
            findings,
            parents: Parents::new(settings, &findings.entries, &modelled),
            modelled,
            typical: typical(findings),
        }
    }

    pub fn parent(&self, entry: usize) -> Option<usize> {
        self.parents.of(entry)
    }

    /// Its parent's main component, or else the source's typical one. The column means nothing.
    pub fn component(&self, entry: usize) -> Component {
        let of_parent = |parent| main_estimate(self.findings, parent).map(|estimate| estimate.component);
        self.parent(entry).and_then(of_parent).unwrap_or(self.typical)
    }
}

fn main_estimate(findings: &Findings, entry: usize) -> Option<&Estimate> {
    let verdict =
        findings.verdicts.iter().find(|verdict| verdict.entry == entry && verdict.status == Status::Accepted)?;
    let emitting = verdict.components.iter().filter(|estimate| !estimate.component.foreground);
    emitting.max_by(|a, b| a.beam_column_cm2.total_cmp(&b.beam_column_cm2))
}

/// For each parameter, the median over the molecules in which it is measured.
fn typical(findings: &Findings) -> Component {
    let mains: Vec<&Estimate> =
        findings.molecules.iter().filter_map(|molecule| main_estimate(findings, molecule.members[0].entry)).collect();
    let usual = [findings.band.beam_arcsec(), USUAL_K, 1.0, findings.fwhm_kms, 0.0];
    let loose = [Some(Flag::SizeDegenerate), Some(Flag::LooseTemperature), None, None, None];
    let values = std::array::from_fn(|at| {
        let measured = mains.iter().filter(|estimate| loose[at].is_none_or(|flag| !estimate.flags.contains(&flag)));
        let mut values: Vec<f64> = measured.map(|estimate| estimate.component.values()[at]).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(usual[at].clamp(findings.bounds[at][0], findings.bounds[at][1]))
    });
    Component::usual(values, &mains.iter().map(|estimate| estimate.component).collect::<Vec<_>>())
}

/// About the column at which an entry's best line is as bright as the noise. None if it has no line in the band.
pub fn noise_column_cm2(forward: &ForwardModel, entry: &Entry, component: &Component) -> Option<f64> {
    let unit = Component { column_cm2: 1.0, ..*component };
    let brightness = entry.lines.iter().filter_map(|line| {
        let freq_mhz = shifted_mhz(line.rest_mhz, combined_kms(forward.v_lsr_kms, component.offset_kms));
        let segment = forward.band.segment_at(freq_mhz)?;
        let noise_k =
            forward.band.noise_k[(segment.channel(freq_mhz) as usize).clamp(segment.start, segment.channels().end - 1)];
        Some(
            line_opacity(entry, line, &unit) * unit.t_ex_k * unit.filling(segment.beam.arcsec(freq_mhz))
                / f64::from(noise_k),
        )
    });
    Some(1.0 / brightness.fold(0.0, f64::max)).filter(|column_cm2| *column_cm2 < 1e30)
}
