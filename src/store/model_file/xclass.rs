//! What XCLASS reads besides a molfit file's components: its limits on the lines, and a file of isotope ratios.

use super::molfit::float;
use super::typed::{Block, Number};
use crate::catalog::{Entry, Line};
use crate::source::spec::Constraint;
use anyhow::{Result, bail, ensure};

/// The `%%` lines, which choose among each entry's lines. Zero sets no limit.
#[derive(Debug, Default)]
pub(super) struct Limits {
    least_lines: f64,
    most_lines: f64,
    most_e_low_k: f64,
    least_g_a_hz: f64,
    /// Which lines are kept if there are too many.
    order: Option<f64>,
}

impl Limits {
    pub fn set(&mut self, line: usize, key: &str, value: &str) -> Result<()> {
        let limit = match key.to_lowercase().trim_end_matches("sql") {
            "minnumtransitions" => &mut self.least_lines,
            "maxnumtransitions" => &mut self.most_lines,
            "maxelow" => &mut self.most_e_low_k,
            "minga" => &mut self.least_g_a_hz,
            "ordertrans" | "transorder" => self.order.insert(0.0),
            _ if key.ends_with("SQL") => bail!(
                "line {line}: %%{key} is not MinNumTransitionsSQL, MaxNumTransitionsSQL, MaxElowSQL, MingASQL or OrderTransSQL"
            ),
            _ => return Ok(()),
        };
        *limit = float(value, line)?;
        Ok(())
    }

    pub fn apply(&self, entry: &mut Entry) {
        let (lines, g_a_hz) = (&mut entry.lines, |line: &Line| line.g_up * line.einstein_a);
        lines.retain(|line| {
            g_a_hz(line) >= self.least_g_a_hz && (self.most_e_low_k <= 0.0 || line.e_low_k <= self.most_e_low_k)
        });
        if self.most_lines >= 1.0 {
            let rank = |line: &Line| match self.order.map_or(1, |order| order as i32) {
                1 => line.e_low_k,
                2 => -g_a_hz(line),
                3 => line.e_low_k.powi(2) / g_a_hz(line),
                _ => line.rest_mhz,
            };
            lines.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
            lines.truncate(self.most_lines as usize);
            lines.sort_by(|a, b| a.rest_mhz.total_cmp(&b.rest_mhz));
        }
        if (lines.len() as f64) < self.least_lines {
            lines.clear();
        }
    }
}

/// Each row names an isotopologue, its parent, and the parent's column over its own, with two bounds if that is fitted.
pub(super) fn add_iso_ratios(blocks: &mut [Block], text: &str) -> Result<()> {
    let mut count = 0;
    for (line, row) in (1..).zip(text.lines()) {
        let words: Vec<&str> = row.split('%').next().unwrap_or_default().split_whitespace().collect();
        let (name, parent, ratio, constraint) = match words[..] {
            [] => continue,
            [name, parent, ratio] => (name, parent, ratio, Constraint::Fixed),
            [name, parent, ratio, low, high] => {
                let (low, high) = (float(low, line)?.max(1e-300), float(high, line)?.max(1e-300));
                (name, parent, ratio, Constraint::Within([1.0 / high, 1.0 / low]))
            }
            _ => bail!("line {line}: expected an isotopologue, its parent and their ratio, with or without two bounds"),
        };
        ensure!(
            !name.to_lowercase().contains("ratio"),
            "line {line}: {name} is a ratio for all molecules, which is not read: multiply it into each isotopologue's"
        );
        let ratio = Number::checked(line, None, 1.0 / float(ratio, line)?, constraint)?;
        let is_parent = |block: &&mut Block| block.members[0].0.trim_end_matches(';') == parent.trim_end_matches(';');
        for block in blocks.iter_mut().filter(is_parent) {
            block.members.push((name.into(), ratio.clone()));
            count += 1;
        }
    }
    ensure!(count > 0, "none of its parents is in the model under the same name");
    Ok(())
}
