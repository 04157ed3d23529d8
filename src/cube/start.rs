//! What to fit in every pixel, and from where.

use super::blends;
use crate::catalog::Entry;
use crate::catalog::chemistry::is_common;
use crate::identify::findings::{Findings, Flag, Status, Verdict};
use crate::measure::footing;
use crate::physics::{combined_kms, offset_kms};
use crate::settings::{Bounds, Selection, Settings};
use crate::source::spec::{self, Constraint, MoleculeSpec};
use crate::source::{Component, Member, Molecule, Parameter};
use crate::survey::Survey;
use crate::survey::noise::quantile;
use anyhow::{Context, Result, ensure};

/// A molecule of which nothing is known is sought at about the temperature at which ices evaporate.
const USUAL_K: f64 = 100.0;
const USUAL_CM2: f64 = 1e15;
/// An excited state whose column is within this many e-folds of its ground state's is tied to it.
const TIED: f64 = 0.05;

pub struct Start {
    pub entries: Vec<Entry>,
    pub specs: Vec<MoleculeSpec>,
    /// For each spec.
    pub homes: Vec<Home>,
    pub v_lsr_kms: f64,
    pub fwhm_kms: f64,
    /// The offsets at which gas has been seen.
    pub known_kms: Vec<f64>,
    /// Whether some molecule has been seen nowhere yet.
    pub has_unseen: bool,
    /// The specs after so many are fitted only because their lines blend with those of the first ones.
    pub mapped: usize,
}

/// What was identified at one pixel.
pub struct Identified {
    pub pixel: [usize; 2],
    pub findings: Findings,
    /// The same with the species that were not asked for, if some were listed.
    pub whole: Option<Findings>,
}

/// The pixel that a molecule's first values are from.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Home {
    pub pixel: [usize; 2],
    /// Of most of the gas there.
    pub offset_kms: f64,
}

impl Start {
    /// The molecules of some positions, and those that the user listed and that were seen at none. There may be none.
    pub fn from_findings(settings: &Settings, positions: &[Identified]) -> Self {
        let anchor = positions.iter().find(|at| !at.findings.molecules.is_empty()).unwrap_or(&positions[0]);
        let (fwhm_kms, beam_arcsec) = (anchor.findings.fwhm_kms, anchor.findings.band.beam_arcsec());
        let v_lsr_kms = settings.v_lsr_kms.unwrap_or(anchor.findings.v_lsr_kms);
        let (entries, specs, homes, known_kms, has_unseen, mapped) = Default::default();
        let mut start = Self { entries, specs, homes, v_lsr_kms, fwhm_kms, known_kms, has_unseen, mapped };
        let mut kept = Vec::new();
        for Identified { pixel, findings, .. } in positions {
            start.add_position(settings, *pixel, findings, &mut kept);
        }
        let (findings, is_listed) = (&anchor.findings, matches!(settings.species, Selection::Listed(_)));
        let is_doubtful = kept.is_empty() && !is_listed;
        let usual = usual_gas(&kept, beam_arcsec, fwhm_kms);
        let entry_of = |verdict: &Verdict| &findings.entries[verdict.entry];
        let mut verdicts: Vec<&Verdict> =
            findings.verdicts.iter().filter(|at| !entry_of(at).lines.is_empty()).collect();
        verdicts.sort_by_key(|verdict| !entry_of(verdict).is_ground_state());
        for verdict in verdicts {
            let formula = entry_of(verdict).formula();
            let kin = kept.iter().enumerate().filter(|(_, molecule)| !is_cloud(molecule));
            let kin = kin.flat_map(|(at, molecule)| molecule.members.iter().map(move |member| (at, *member)));
            let kin: Vec<_> = kin.filter(|(_, member)| start.entries[member.entry].formula() == formula).collect();
            let trial = verdict.components.first().map(|estimate| estimate.component);
            let trial = trial.filter(|gas| verdict.status == Status::Candidate && !gas.foreground);
            if let Some(&(at, first)) = kin.first() {
                // A state too weak to be accepted here may show where its molecule is warmer.
                let (entry, column_cm2) = (start.adopt(entry_of(verdict)), kept[at].components[0].column_cm2);
                let limit = verdict.upper_limit.filter(|_| start.homes[at].pixel == anchor.pixel);
                let ratio = limit.map_or(first.ratio, |gas| first.ratio.min(gas.column_cm2 / column_cm2));
                let is_new = kept.iter().all(|other| is_cloud(other) || other.members.iter().all(|m| m.entry != entry));
                kept[at].members.extend(is_new.then_some(Member { entry, ratio }));
            } else if is_listed || (is_doubtful && trial.is_some() && is_common(formula)) {
                let gas = Component { column_cm2: trial.map_or(USUAL_CM2, |gas| gas.column_cm2), ..usual };
                let members = vec![Member { entry: start.adopt(entry_of(verdict)), ratio: 1.0 }];
                kept.push(Molecule { members, components: vec![gas] });
                start.homes.push(Home { pixel: anchor.pixel, offset_kms: usual.offset_kms });
                start.has_unseen = true;
            }
        }
        start.mapped = kept.len();
        positions.iter().for_each(|position| start.add_blends(settings, position, &mut kept));
        start.specs = kept.into_iter().map(MoleculeSpec::from).collect();
        start
    }

    /// Adds the entries that no earlier position had.
    fn add_position(&mut self, settings: &Settings, pixel: [usize; 2], findings: &Findings, kept: &mut Vec<Molecule>) {
        let v_lsr_kms = self.v_lsr_kms;
        let moved = |kms: f64| offset_kms(v_lsr_kms, combined_kms(findings.v_lsr_kms, kms));
        let gases = findings.molecules.iter().flat_map(|molecule| &molecule.components);
        self.known_kms.extend(gases.filter(|gas| !gas.foreground).map(|gas| moved(gas.offset_kms)));
        let molecules = main_components(settings, findings);
        let home = Home { pixel, offset_kms: moved(median(&molecules, |gas| gas.offset_kms).unwrap_or(0.0)) };
        for mut molecule in molecules {
            molecule.components.iter_mut().for_each(|gas| gas.offset_kms = moved(gas.offset_kms));
            molecule.members.iter_mut().for_each(|member| member.entry = self.adopt(&findings.entries[member.entry]));
            let is_same_kind = |other: &Molecule| is_cloud(other) == is_cloud(&molecule);
            let holder = |entry: usize| {
                kept.iter().position(|other| is_same_kind(other) && other.members.iter().any(|m| m.entry == entry))
            };
            let new: Vec<Member> = molecule.members.iter().copied().filter(|m| holder(m.entry).is_none()).collect();
            match molecule.members.iter().find_map(|member| Some((holder(member.entry)?, member))) {
                Some((at, shared)) => {
                    let there =
                        kept[at].members.iter().find(|member| member.entry == shared.entry).map_or(1.0, |m| m.ratio);
                    kept[at].members.extend(new.iter().map(|m| Member { ratio: m.ratio * there / shared.ratio, ..*m }));
                }
                None => {
                    kept.push(molecule);
                    self.homes.push(home);
                }
            }
        }
    }

    fn add_blends(&mut self, settings: &Settings, position: &Identified, kept: &mut Vec<Molecule>) {
        let Some(whole) = &position.whole else { return };
        let listed = kept[..self.mapped].iter().map(|at| (&self.entries[at.members[0].entry], at.components[0]));
        let is_listed = |entry: &Entry| position.findings.entries.iter().any(|own| own.name == entry.name);
        let offset_kms = median(&whole.molecules, |gas| gas.offset_kms).unwrap_or(0.0);
        let molecules = blends::of(whole, offset_kms, &listed.collect::<Vec<_>>(), is_listed);
        self.add_position(settings, position.pixel, &Findings { molecules, ..whole.clone() }, kept);
    }

    /// An entry's index, which is new if no position had it.
    fn adopt(&mut self, entry: &Entry) -> usize {
        self.entries.iter().position(|known| known.name == entry.name).unwrap_or_else(|| {
            self.entries.push(entry.clone());
            self.entries.len() - 1
        })
    }

    /// The molecules of a model file. One with no components starts from gas like that of the others.
    pub fn from_model(
        settings: &Settings,
        (pixel, survey): ([usize; 2], &Survey),
        entries: Vec<Entry>,
        mut specs: Vec<MoleculeSpec>,
    ) -> Result<Self> {
        ensure!(
            !specs.is_empty(),
            "the model has no accepted molecule with a line in these cubes: a candidate needs `accept = true`"
        );
        let molecules: Vec<Molecule> = specs.iter().map(|spec| spec.molecule.clone()).collect();
        let any_kms = molecules.iter().flat_map(|molecule| &molecule.components).map(|gas| gas.fwhm_kms).next();
        let fwhm_kms = settings.fwhm_kms.or(median(&molecules, |gas| gas.fwhm_kms)).or(any_kms);
        let fwhm_kms = fwhm_kms.context("the model has no component to take a line width from: add --fwhm-kms")?;
        let window = &survey.windows[survey.windows.len() / 2];
        let usual = usual_gas(&molecules, window.beam.arcsec(window.first_mhz), fwhm_kms);
        for spec in specs.iter_mut().filter(|spec| spec.molecule.components.is_empty()) {
            (spec.molecule.components, spec.constraints) = (vec![usual], vec![spec::FREE]);
        }
        Ok(Self {
            entries,
            homes: vec![Home { pixel, offset_kms: usual.offset_kms }; specs.len()],
            mapped: specs.len(),
            specs,
            v_lsr_kms: settings.v_lsr_kms.unwrap_or(0.0),
            fwhm_kms,
            known_kms: vec![usual.offset_kms],
            has_unseen: false,
        })
    }

    /// The user's, and wide ones where there are none: a map holds cores and the cold gas around them.
    pub(super) fn bounds(&self, stated: &Bounds, beam_arcsec: f64) -> [[f64; 2]; 5] {
        let reach_kms = reach_kms(self.fwhm_kms);
        let [low, high] = [f64::min, f64::max].map(|end| self.homes.iter().map(|home| home.offset_kms).fold(0.0, end));
        let defaults = [
            [beam_arcsec / 10.0, beam_arcsec * 10.0],
            [3.0, 600.0],
            [1e10, 1e22],
            [self.fwhm_kms / 6.0, self.fwhm_kms * 4.0],
            [low - reach_kms, high + reach_kms],
        ];
        std::array::from_fn(|at| each(stated)[at].unwrap_or(defaults[at]))
    }

    /// A spectrum's last fit gives an excited state its ground state's column, unless the lines demand another. One pixel
    /// seldom has the signal to test that, so a state that starts so tied stays so.
    pub(super) fn keep_ties_of_states(&mut self) {
        for MoleculeSpec { molecule, ratio_constraints, .. } in &mut self.specs {
            let entry = |member: &Member| &self.entries[member.entry];
            let (ground, t_ex_k) = (&molecule.members[0], molecule.components[0].t_ex_k);
            for (member, constraint) in molecule.members.iter().zip(ratio_constraints).skip(1) {
                let tied_ratio = ground.ratio * footing::counted(entry(member), entry(ground), t_ex_k);
                let is_tied =
                    entry(member).formula() == entry(ground).formula() && (member.ratio / tied_ratio).ln().abs() < TIED;
                if is_tied && *constraint == Constraint::Free {
                    *constraint = Constraint::Fixed;
                }
            }
        }
    }

    /// Brings every free value within the bounds that the user stated, which a fit would otherwise stretch to hold it.
    pub(super) fn obey(&mut self, stated: &Bounds, bounds: &[[f64; 2]; 5]) {
        for spec in &mut self.specs {
            for (gas, constraints) in spec.molecule.components.iter_mut().zip(&mut spec.constraints) {
                for parameter in Parameter::VALUES {
                    if constraints[parameter] != Constraint::Free {
                        continue;
                    }
                    let value = gas.values()[parameter];
                    if !gas.foreground {
                        each(stated)[parameter].inspect(|&[low, high]| gas.set(parameter, value.clamp(low, high)));
                    } else if matches!(parameter, Parameter::Column | Parameter::Offset) {
                        // In one spectrum a cloud stays near its first values, but across a map it need not.
                        let [low, high] = bounds[parameter];
                        let half = 0.5 * (high - low);
                        let range =
                            if parameter == Parameter::Column { [1e8, 1e22] } else { [value - half, value + half] };
                        constraints[parameter] = Constraint::Within(range);
                    }
                }
            }
        }
    }
}

/// How far from the velocities of the identified positions gas is sought.
pub(super) fn reach_kms(fwhm_kms: f64) -> f64 {
    (4.0 * fwhm_kms).max(60.0)
}

fn each(stated: &Bounds) -> [Option<[f64; 2]>; 5] {
    [stated.size_arcsec, stated.t_ex_k, stated.column_cm2, stated.fwhm_kms, stated.offset_kms]
}

pub(super) fn is_cloud(molecule: &Molecule) -> bool {
    molecule.components.iter().all(|gas| gas.foreground)
}

/// Each molecule keeps its main component, unless the user asked for more: weak ones trade places from pixel to pixel.
/// A temperature that the lines did not measure gives way to that of the other molecules.
fn main_components(settings: &Settings, findings: &Findings) -> Vec<Molecule> {
    let beam_column = |gas: &Component| gas.beam_column_cm2(findings.band.beam_arcsec());
    let is_measured = |gas: &Component| {
        let estimates = findings.verdicts.iter().flat_map(|verdict| &verdict.components);
        let mut flags = estimates.filter(|estimate| estimate.component.t_ex_k == gas.t_ex_k).flat_map(|at| &at.flags);
        !flags.any(|flag| [Flag::LooseTemperature, Flag::AtBound(Parameter::TEx as usize)].contains(flag))
    };
    let mut molecules = findings.molecules.clone();
    molecules.retain(|molecule| findings.entries[molecule.members[0].entry].is_molecule());
    for molecule in &mut molecules {
        molecule.components.sort_by(|a, b| beam_column(b).total_cmp(&beam_column(a)));
        if !is_cloud(molecule) {
            let formula = findings.entries[molecule.members[0].entry].formula();
            molecule.components.retain(|gas| !gas.foreground);
            molecule.components.truncate(settings.components.get(formula).copied().unwrap_or(1));
        }
    }
    let typical_k = median(&molecules, |gas| if is_measured(gas) { gas.t_ex_k } else { f64::NAN });
    for gas in molecules.iter_mut().flat_map(|molecule| &mut molecule.components) {
        if !gas.foreground && !is_measured(gas) {
            gas.t_ex_k = typical_k.unwrap_or(gas.t_ex_k.min(2.0 * USUAL_K));
        }
    }
    molecules
}

/// Where to start a molecule of which nothing is known.
fn usual_gas(others: &[Molecule], beam_arcsec: f64, fwhm_kms: f64) -> Component {
    let offset_kms = median(others, |gas| gas.offset_kms).unwrap_or(0.0);
    let t_ex_k = median(others, |gas| gas.t_ex_k).unwrap_or(USUAL_K);
    Component::from_values([beam_arcsec, t_ex_k, USUAL_CM2, fwhm_kms, offset_kms], false)
}

/// Over the first components in emission.
fn median(molecules: &[Molecule], value: impl Fn(&Component) -> f64) -> Option<f64> {
    let mains = molecules.iter().filter_map(|molecule| molecule.components.first()).filter(|gas| !gas.foreground);
    quantile(&mut mains.map(value).collect(), 0.5)
}
