//! From the fits' covariances to intervals, flags and ratios.

use super::groups::Group;
use crate::catalog::{Entry, kinship};
use crate::cores;
use crate::forward::line_opacity;
use crate::identify::findings::{Estimate, Findings, Flag, LOOSE, Measured, Ratio};
use crate::inference::Variable;
use crate::physics::{combined_kms, shifted_mhz};
use crate::settings::Settings;
use crate::source::Component;

/// How a quantity changes with the variables: a group, one of its variables, and the slope.
type Slopes = Vec<(usize, usize, f64)>;

/// One component of one entry, and its variables.
pub struct Place {
    group: usize,
    values: [usize; 5],
    ratio: usize,
    component: Component,
}

pub fn fill_in(settings: &Settings, findings: &mut Findings, groups: &[Group]) {
    let mut places: Vec<Vec<Place>> = findings.entries.iter().map(|_| Vec::new()).collect();
    for (group, Group { parameters, .. }) in groups.iter().enumerate() {
        for (part, molecule) in parameters.parts.iter().zip(parameters.molecules(&parameters.start())) {
            for (&(entry, ratio), &member) in part.members.iter().zip(&molecule.members) {
                let layers = part.components.iter().zip(molecule.layers_of(member));
                places[entry].extend(layers.map(|(&(values, _), layer)| Place {
                    group,
                    values,
                    ratio,
                    component: layer.component,
                }));
            }
        }
    }
    let fits = Fits { groups, beam_arcsec: findings.band.beam_arcsec() };
    let modelled: Vec<usize> = (0..places.len()).filter(|&entry| !places[entry].is_empty()).collect();
    let parents = Parents::new(settings, &findings.entries, &modelled);
    cores::map(findings.verdicts.iter_mut().filter(|verdict| modelled.contains(&verdict.entry)), |verdict| {
        let (entry, own) = (&findings.entries[verdict.entry], &places[verdict.entry]);
        let is_thick = |component: &Component| {
            let is_seen = |rest_mhz| {
                findings
                    .band
                    .segment_at(shifted_mhz(rest_mhz, combined_kms(findings.v_lsr_kms, component.offset_kms)))
                    .is_some()
            };
            entry.is_molecule()
                && entry.lines.iter().any(|line| line_opacity(entry, line, component) > 1.0 && is_seen(line.rest_mhz))
        };
        verdict.components = own.iter().map(|place| fits.estimate(place, is_thick(&place.component))).collect();
        let parent = verdict.kin.as_ref().map(|kin| kin.parent).filter(|parent| modelled.contains(parent));
        let parent = parent.or_else(|| parents.of(verdict.entry)).filter(|parent| *parent != verdict.entry);
        verdict.kin = parent.and_then(|parent| {
            fits.ratio(own, &places[parent]).map(|Measured { value, interval }| Ratio { parent, value, interval })
        });
    });
    findings.totals = super::totals::of(settings, findings, &fits, &places);
}

pub struct Fits<'a> {
    groups: &'a [Group],
    beam_arcsec: f64,
}

impl Fits<'_> {
    /// None if nothing that it depends on was fitted.
    fn sigma(&self, slopes: &[(usize, usize, f64)]) -> Option<f64> {
        let mut variance = 0.0;
        for &(group, row, left) in slopes {
            let fitted = self.groups[group].fitted.as_ref()?;
            let own = slopes.iter().filter(|other| other.0 == group);
            variance += own
                .map(|&(_, column, right)| left * right * fitted.covariance[row * fitted.x.len() + column])
                .sum::<f64>();
        }
        (variance > 1e-14).then(|| variance.sqrt())
    }

    fn about(&self, value: f64, ln_slopes: &[(usize, usize, f64)]) -> Option<[f64; 2]> {
        self.sigma(ln_slopes).map(|sigma| [value * (-sigma).exp(), value * sigma.exp()])
    }

    /// The beam-averaged column of some components together, and the slopes of its logarithm.
    fn beam_column_cm2<'p>(&self, places: impl Iterator<Item = &'p Place>) -> (f64, Slopes) {
        let (mut total, mut slopes) = (0.0, Slopes::new());
        for &Place { group, values, ratio, component } in places {
            let filling = component.filling(self.beam_arcsec);
            let own = component.column_cm2 * filling;
            slopes.extend([
                (group, values[0], 2.0 * (1.0 - filling) * own),
                (group, values[2], own),
                (group, ratio, own),
            ]);
            total += own;
        }
        slopes.iter_mut().for_each(|slope| slope.2 /= total);
        (total, slopes)
    }

    fn estimate(&self, place: &Place, is_thick: bool) -> Estimate {
        let &Place { group, values, ratio, component } = place;
        let variables = values.map(|index| self.groups[group].parameters.variables[index]);
        let sigmas = values.map(|index| self.sigma(&[(group, index, 1.0)]));
        let mut intervals = std::array::from_fn(|at| {
            let (variable, sigma) = (variables[at], sigmas[at]?);
            Some(
                [-sigma, sigma]
                    .map(|step| variable.value((variable.start + step).clamp(variable.bounds[0], variable.bounds[1]))),
            )
        });
        intervals[2] = self.about(component.column_cm2, &[(group, values[2], 1.0), (group, ratio, 1.0)]);
        let is_at_bound = |Variable { start, bounds: [low, high], .. }| {
            low < high && (start - low).min(high - start) < 1e-3 * (high - low)
        };
        let mut flags: Vec<Flag> = (0..5).filter(|&at| is_at_bound(variables[at])).map(Flag::AtBound).collect();
        flags.extend(is_at_bound(self.groups[group].parameters.variables[ratio]).then_some(Flag::RatioAtBound));
        flags.extend(is_thick.then_some(Flag::ThickLines));
        let is_loose = |at: usize| {
            let prior = variables[at].prior.map_or(f64::MAX, |[_, sigma]| sigma);
            // Narrow bounds make an interval small, but not measured.
            sigmas[at].is_some_and(|sigma| sigma > LOOSE.min(0.7 * prior))
        };
        flags.extend(is_loose(1).then_some(Flag::LooseTemperature));
        flags.extend(is_loose(0).then_some(Flag::SizeDegenerate));
        let (beam_column_cm2, slopes) = self.beam_column_cm2([place].into_iter());
        Estimate {
            component,
            intervals,
            beam_column_cm2,
            beam_column_interval: self.about(beam_column_cm2, &slopes),
            flags,
        }
    }

    /// Of the beam-averaged columns in emission, or in the foreground for an entry that is seen only there.
    pub fn ratio(&self, own: &[Place], parents: &[Place]) -> Option<Measured> {
        let foreground = own.iter().all(|place| place.component.foreground);
        let total = |places: &[Place]| {
            self.beam_column_cm2(places.iter().filter(|place| place.component.foreground == foreground))
        };
        let ((above, mut slopes), (below, others)) = (total(own), total(parents));
        slopes.extend(others.into_iter().map(|(group, variable, slope)| (group, variable, -slope)));
        (below > 0.0).then(|| Measured { value: above / below, interval: self.about(above / below, &slopes) })
    }

    pub fn total_cm2(&self, own: &[Place]) -> Measured {
        let foreground = own.iter().all(|place| place.component.foreground);
        let (value, slopes) = self.beam_column_cm2(own.iter().filter(|place| place.component.foreground == foreground));
        Measured { value, interval: self.about(value, &slopes) }
    }

    /// Of the components in emission, weighted by their beam-averaged columns.
    pub fn mean_t_ex_k(&self, own: &[Place]) -> Measured {
        let emitting = || own.iter().filter(|place| !place.component.foreground);
        let weight = |place: &Place| place.component.beam_column_cm2(self.beam_arcsec);
        let sum_k: f64 = emitting().map(|place| weight(place) * place.component.t_ex_k).sum();
        let value = sum_k / emitting().map(weight).sum::<f64>();
        let slope = |place: &Place| (place.group, place.values[1], weight(place) * place.component.t_ex_k / sum_k);
        Measured { value, interval: self.about(value, &emitting().map(slope).collect::<Slopes>()) }
    }
}

/// The entries of a model that others are measured against.
pub struct Parents<'a> {
    settings: &'a Settings,
    entries: &'a [Entry],
    /// The ground states, each with its family if it is the main isotopologue.
    grounds: Vec<(usize, Option<String>)>,
}

impl<'a> Parents<'a> {
    pub fn new(settings: &'a Settings, entries: &'a [Entry], modelled: &[usize]) -> Self {
        let grounds = modelled.iter().filter(|&&at| entries[at].is_molecule() && entries[at].is_ground_state());
        let family = |at: usize| {
            Some(kinship(entries[at].formula())).filter(|kin| kin.substitutions.is_empty()).map(|kin| kin.family)
        };
        Self { settings, entries, grounds: cores::map(grounds, |&at| (at, family(at))) }
    }

    /// An excited state's own ground state, or else that of the main isotopologue.
    pub fn of(&self, entry: usize) -> Option<usize> {
        let formula = self.entries[entry].formula();
        let ground_of = |formula: &str| self.grounds.iter().find(|(at, _)| self.entries[*at].formula() == formula);
        let (kin, is_ground) = (kinship(formula), self.entries[entry].is_ground_state());
        let main = || match self.settings.kinship.get(formula) {
            Some(stated) => ground_of(&stated.parent),
            None if is_ground && kin.substitutions.is_empty() => None,
            None => self.grounds.iter().find(|(_, family)| family.as_ref() == Some(&kin.family)),
        };
        ground_of(formula).filter(|_| !is_ground).or_else(main).map(|ground| ground.0).filter(|parent| *parent != entry)
    }
}
