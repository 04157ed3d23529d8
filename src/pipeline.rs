//! From settings to results: the steps of a run, for the command line and for other programs.

use crate::catalog::rates::RateFiles;
use crate::catalog::{Catalog, Entry};
use crate::error::{Blame, Error, ErrorKind};
use crate::executor::Executor;
use crate::identify::findings::Findings;
use crate::identify::listed::Listed;
use crate::settings::{Method, Selection, Settings};
use crate::source::spec::MoleculeSpec;
use crate::store::Results;
use crate::store::model_file::{self, ModelFile};
use crate::survey::{self, Survey};
use crate::{cluster, identify, measure};
use anyhow::{Context, Result};
use std::path::Path;

/// Identifies a survey's lines on all of this machine's cores, with the same answer as `spectuner-mpi run`.
///
/// It starts no MPI, handles no signals, and writes only the catalogue's index, in the user's cache.
/// Another thread can follow and stop it through a [`crate::Watcher`].
pub fn run(settings: Settings) -> Result<Results, Error> {
    settings.check().blame(ErrorKind::Settings)?;
    let inputs = Inputs::load(settings)?;
    Ok(cluster::on_threads(|executor| inputs.identify(executor))?)
}

/// A survey whose settings, spectra and species have been read and found good.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// Their `v_lsr_kms` is on the survey's own axis, which may be in another frame than the LSR.
    pub settings: Settings,
    pub stated_v_lsr_kms: Option<f64>,
    pub survey: Survey,
    pub entries: Vec<Entry>,
    /// The whole catalogue, which the joint method fits beside species that are listed by name.
    pub others: Vec<Entry>,
    pub catalog_identity: String,
    /// Taken as found, so that only further species are sought.
    pub known: Vec<MoleculeSpec>,
}

impl Inputs {
    /// Reads the spectra, and the catalogue's lines in their band.
    pub fn load(settings: Settings) -> Result<Self> {
        Self::load_near(settings, None)
    }

    /// The source is at `usual_kms` on the survey's axis, unless the settings say where it is.
    fn load_near(settings: Settings, usual_kms: Option<f64>) -> Result<Self> {
        Self::of_survey(survey::load(&settings)?, settings, usual_kms)
    }

    /// The same, for spectra that have been read.
    pub(crate) fn of_survey(survey: Survey, mut settings: Settings, usual_kms: Option<f64>) -> Result<Self> {
        let stated_v_lsr_kms = settings.v_lsr_kms;
        settings.v_lsr_kms = survey.frame.on_axis_kms(stated_v_lsr_kms).or(usual_kms);
        if !settings.rates.is_empty() {
            // They are used last, and a slip in them should not cost the search.
            RateFiles::open(&settings.rates).blame(ErrorKind::Catalog)?;
        }
        let catalog = Catalog::open(&settings.catalog)?;
        catalog.respell(&mut settings).blame(ErrorKind::Catalog)?;
        measure::check_names(&settings, catalog.names())?;
        let ranges_mhz = identify::rest_ranges_mhz(&settings, &survey);
        let entries = catalog.select(&settings, &ranges_mhz).blame(ErrorKind::Catalog)?;
        let others = match (settings.method, &settings.species) {
            (Method::Joint, Selection::Listed(_)) => catalog.entries(&Selection::All, &ranges_mhz)?,
            _ => Vec::new(),
        };
        Ok(Self {
            settings,
            stated_v_lsr_kms,
            survey,
            entries,
            others,
            catalog_identity: catalog.identity(),
            known: Vec::new(),
        })
    }

    /// The same, starting from the model in a file or in a run's folder.
    pub fn load_from(settings: Settings, earlier: &Path) -> Result<Self> {
        let path = model_file::locate(earlier);
        let file = ModelFile::read(&path)?.without_recombination().with_rates(&settings.rates);
        let no_velocity = || format!("{} does not say what its offsets are from: give --v-lsr-kms", path.display());
        let mut inputs = Self::load_near(settings, file.v_lsr_kms)?;
        let v_lsr_kms = inputs.settings.v_lsr_kms.with_context(no_velocity)?;
        let ranges_mhz = identify::rest_ranges_mhz(&inputs.settings, &inputs.survey);
        let model =
            file.resolve(&mut inputs.entries, &ranges_mhz, v_lsr_kms, || Catalog::open(&inputs.settings.catalog))?;
        inputs.known = model.accepted.into_iter().filter(|known| !known.molecule.components.is_empty()).collect();
        Ok(inputs)
    }

    /// The settings that would repeat this run.
    pub fn stated_settings(&self) -> Settings {
        Settings { v_lsr_kms: self.stated_v_lsr_kms, ..self.settings.clone() }
    }

    /// Identifies the lines and measures the molecules.
    pub fn identify(self, executor: &mut dyn Executor) -> Result<Results> {
        Ok(self.identify_all(executor)?.0)
    }

    /// Also gives the findings with the species that were fitted beside the listed ones, if there were any such.
    pub(crate) fn identify_all(self, executor: &mut dyn Executor) -> Result<(Results, Option<Findings>)> {
        let stated = self.stated_settings();
        let Self { settings, survey, mut entries, others, catalog_identity, known, .. } = self;
        let listed = (!others.is_empty()).then(|| Listed::new(&entries));
        let others = Listed::others(&entries, others);
        entries.extend(others);
        if known.is_empty() {
            entries.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let molecules = known.iter().map(|spec| spec.molecule.clone()).collect();
        let mut findings = identify::run(&settings, &survey, entries, molecules, executor)?;
        if settings.method == Method::Paper {
            measure::resolve_lines(&settings, &survey, &mut findings);
        }
        measure::run(&settings, &mut findings, &known, executor)?;
        crate::stack::add_candidates(&mut findings);
        let whole = listed.as_ref().map(|_| findings.clone());
        listed.inspect(|listed| listed.cut_down(&mut findings));
        let specs = if known.is_empty() { known } else { measure::known::specs(&known, &findings.molecules) };
        Ok((Results { settings: stated, survey, catalog_identity, findings, specs }, whole))
    }
}
