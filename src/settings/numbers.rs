//! How columns, abundances and limits are worked out: the `[numbers]` table, or the same keys as flags.

use super::check::within;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const HEADING: &str = "Columns, abundances and limits";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Numbers {
    /// The species that abundances are measured against [default: CH3OH]
    #[arg(long, value_name = "SPECIES", help_heading = HEADING, conflicts_with = "h2_column_cm2")]
    pub relative_to: Option<String>,
    /// The beam-averaged column of H2, to give abundances against that
    #[arg(long, value_name = "CM2", help_heading = HEADING)]
    pub h2_column_cm2: Option<f64>,
}

impl Numbers {
    pub fn overridden_by(self, flags: &Self) -> Self {
        let reference = if flags.relative_to.is_some() || flags.h2_column_cm2.is_some() { flags } else { &self };
        Self { relative_to: reference.relative_to.clone(), h2_column_cm2: reference.h2_column_cm2 }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.relative_to.is_none() || self.h2_column_cm2.is_none(),
            "give numbers.relative_to or numbers.h2_column_cm2, not both"
        );
        within("numbers.h2_column_cm2", self.h2_column_cm2, 1e15..=1e28)
    }
}
