//! What to fit in every pixel, and from where.

use crate::catalog::Entry;
use crate::catalog::chemistry::is_common;
use crate::identify::findings::{Findings, Status, Verdict};
use crate::settings::{Bounds, Selection, Settings};
use crate::source::spec::{FREE, MoleculeSpec};
use crate::source::{Component, Member, Molecule};
use crate::survey::Survey;
use crate::survey::noise::quantile;
use anyhow::{Context, Result, ensure};

/// A molecule that is not seen at the reference pixel is sought at about the temperature at which ices evaporate.
const USUAL_K: f64 = 100.0;
const USUAL_CM2: f64 = 1e15;

pub struct Start {
    pub entries: Vec<Entry>,
    pub specs: Vec<MoleculeSpec>,
    pub v_lsr_kms: f64,
    pub fwhm_kms: f64,
}

impl Start {
    /// The molecules of the reference pixel, and those that the user listed and that were not seen there.
    pub fn from_findings(settings: &Settings, findings: Findings) -> Result<Self> {
        let mut kept = main_components(settings, &findings);
        let is_listed = matches!(settings.species, Selection::Listed(_));
        let is_doubtful = kept.is_empty() && !is_listed;
        let usual = usual_gas(&kept, findings.band.beam_arcsec(), findings.fwhm_kms);
        let entry_of = |verdict: &Verdict| &findings.entries[verdict.entry];
        let mut verdicts: Vec<&Verdict> =
            findings.verdicts.iter().filter(|at| !entry_of(at).lines.is_empty()).collect();
        verdicts.sort_by_key(|verdict| !entry_of(verdict).is_ground_state());
        for verdict in verdicts {
            let (entry, formula) = (verdict.entry, entry_of(verdict).formula());
            let kin = kept.iter().enumerate().flat_map(|(at, molecule)| molecule.members.iter().map(move |m| (at, *m)));
            let kin: Vec<_> = kin.filter(|(_, member)| findings.entries[member.entry].formula() == formula).collect();
            let trial = verdict.components.first().map(|estimate| estimate.component);
            let trial = trial.filter(|gas| verdict.status == Status::Candidate && !gas.foreground);
            if let Some(&(at, first)) = kin.first() {
                // A state too weak to be accepted here may show where its molecule is warmer.
                let most =
                    verdict.upper_limit.map_or(f64::MAX, |gas| gas.column_cm2 / kept[at].components[0].column_cm2);
                let is_new = kin.iter().all(|(_, member)| member.entry != entry);
                kept[at].members.extend(is_new.then_some(Member { entry, ratio: first.ratio.min(most) }));
            } else if is_listed || (is_doubtful && trial.is_some() && is_common(formula)) {
                let gas = trial.unwrap_or(usual);
                kept.push(Molecule { members: vec![Member { entry, ratio: 1.0 }], components: vec![gas] });
            }
        }
        let Findings { entries, v_lsr_kms, fwhm_kms, .. } = findings;
        ensure!(
            !kept.is_empty(),
            "no molecule was identified at the reference pixel: name some with --species, choose another with --pixel, \
             or give a model with --from"
        );
        if is_doubtful {
            log::warn!("nothing was accepted at the reference pixel, so its common candidates are mapped");
        }
        Ok(Self { entries, specs: kept.into_iter().map(MoleculeSpec::from).collect(), v_lsr_kms, fwhm_kms })
    }

    /// The molecules of a model file. One with no components starts from gas like that of the others.
    pub fn from_model(
        settings: &Settings,
        survey: &Survey,
        entries: Vec<Entry>,
        mut specs: Vec<MoleculeSpec>,
    ) -> Result<Self> {
        ensure!(
            !specs.is_empty(),
            "the model has no accepted molecule with a line in these cubes: a candidate needs `accept = true`"
        );
        let molecules: Vec<Molecule> = specs.iter().map(|spec| spec.molecule.clone()).collect();
        let fwhm_kms = settings.fwhm_kms.or(median(&molecules, |gas| gas.fwhm_kms));
        let fwhm_kms = fwhm_kms.context("the model has no component to take a line width from: add --fwhm-kms")?;
        let window = &survey.windows[survey.windows.len() / 2];
        let usual = usual_gas(&molecules, window.beam.arcsec(window.first_mhz), fwhm_kms);
        for spec in specs.iter_mut().filter(|spec| spec.molecule.components.is_empty()) {
            (spec.molecule.components, spec.constraints) = (vec![usual], vec![FREE]);
        }
        Ok(Self { entries, specs, v_lsr_kms: settings.v_lsr_kms.unwrap_or(0.0), fwhm_kms })
    }

    /// The user's, and wide ones where there are none: a map holds cores and the cold gas around them.
    pub(super) fn bounds(&self, stated: &Bounds, beam_arcsec: f64) -> [[f64; 2]; 5] {
        let reach_kms = (2.5 * self.fwhm_kms).max(10.0);
        [
            stated.size_arcsec.unwrap_or([beam_arcsec / 10.0, beam_arcsec * 10.0]),
            stated.t_ex_k.unwrap_or([8.0, 600.0]),
            stated.column_cm2.unwrap_or([1e10, 1e22]),
            stated.fwhm_kms.unwrap_or([self.fwhm_kms / 5.0, self.fwhm_kms * 3.0]),
            stated.offset_kms.unwrap_or([-reach_kms, reach_kms]),
        ]
    }
}

/// Each molecule keeps one component, unless the user asked for more: weak ones trade places from pixel to pixel.
fn main_components(settings: &Settings, findings: &Findings) -> Vec<Molecule> {
    let beam_column = |gas: &Component| gas.beam_column_cm2(findings.band.beam_arcsec());
    let mut molecules = findings.molecules.clone();
    for molecule in &mut molecules {
        let entry = &findings.entries[molecule.members[0].entry];
        molecule.components.retain(|gas| !gas.foreground && entry.is_molecule());
        molecule.components.sort_by(|a, b| beam_column(b).total_cmp(&beam_column(a)));
        molecule.components.truncate(settings.components.get(entry.formula()).copied().unwrap_or(1));
    }
    molecules.retain(|molecule| !molecule.components.is_empty());
    molecules
}

/// Where to start a molecule of which nothing is known.
fn usual_gas(others: &[Molecule], beam_arcsec: f64, fwhm_kms: f64) -> Component {
    let offset_kms = median(others, |gas| gas.offset_kms).unwrap_or(0.0);
    Component::from_values([beam_arcsec, USUAL_K, USUAL_CM2, fwhm_kms, offset_kms], false)
}

fn median(molecules: &[Molecule], value: fn(&Component) -> f64) -> Option<f64> {
    let values = molecules.iter().filter_map(|molecule| molecule.components.first()).map(|gas| value(gas) as f32);
    quantile(&mut values.collect(), 0.5).map(f64::from)
}
