//! Vector figures for a paper. Each page is drawn as SVG, and pages can be bound into a PDF.

mod abundances;
mod atlas;
mod contour;
mod corner;
mod molecule;
mod panel;
mod pdf;
mod stack;

pub use abundances::abundances;
pub use atlas::{Atlas, Highlight};
pub use corner::corner;
pub use molecule::{diagram, gallery};
pub use stack::stack;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Pdf,
    Svg,
}

impl Format {
    /// Each file's name and content: one PDF, or an SVG for each page.
    pub(crate) fn files(self, stem: &str, mut pages: Vec<String>) -> Result<Vec<(String, Vec<u8>)>> {
        Ok(match self {
            Self::Pdf => vec![(format!("{stem}.pdf"), pdf::pdf(&pages)?)],
            Self::Svg if pages.len() == 1 => vec![(format!("{stem}.svg"), pages.remove(0).into())],
            Self::Svg => (1..).zip(pages).map(|(page, svg)| (format!("{stem}/{page:04}.svg"), svg.into())).collect(),
        })
    }
}

/// A page as the source of an image in a report.
pub fn data_address(svg: &str) -> String {
    format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(svg))
}
