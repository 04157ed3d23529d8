//! Algorithm 1, with its refits run ahead of their turn.

use super::fit::{BestFit, PackFit};
use super::pack::Pack;
use crate::executor::{Executor, Scene, TaskHandle};
use crate::forward::ForwardModel;
use crate::identify::paper::matching::{Observed, Span};
use crate::settings::Settings;
use crate::source::Molecule;
use crate::survey::band::BLOCK;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The packs that have been merged so far.
pub struct Combined<'a> {
    settings: &'a Settings,
    executor: &'a mut dyn Executor,
    observed: Observed,
    model_k: Vec<f32>,
    spans: Vec<Span>,
    /// The data less `model_k`.
    scene: Scene<Observed>,
    merges: usize,
    /// For each block, the number of merges when it last changed.
    changed: Vec<usize>,
    /// The refits that have been started, by pack, each with the number of merges at its start.
    ahead: BTreeMap<usize, (TaskHandle<PackFit>, usize)>,
    /// How many refits may run at once. Those that will be redone only keep cores from the particles of the one that is due.
    breadth: usize,
}

impl<'a> Combined<'a> {
    pub fn new(
        settings: &'a Settings,
        forward: Arc<ForwardModel>,
        observed: Observed,
        executor: &'a mut dyn Executor,
    ) -> Self {
        let (model_k, changed) = (vec![0.0; forward.band.channels()], vec![0; forward.band.channels() / BLOCK]);
        let scene = Scene { forward, background: Arc::new(observed.clone()) };
        Self {
            settings,
            executor,
            observed,
            model_k,
            spans: Vec::new(),
            scene,
            merges: 0,
            changed,
            ahead: BTreeMap::new(),
            breadth: 1,
        }
    }

    /// Fits the packs alone, and then merges them (section 2.5). `known` molecules are merged before all others.
    pub fn algorithm_1(&mut self, mut packs: Vec<Pack>, known: &[Molecule]) -> Result<Vec<Pack>> {
        self.fit_all(packs.iter_mut().collect(), "fitting each formula")?;
        packs.sort_by(|a, b| a.fit.loss.total_cmp(&b.fit.loss));
        self.merge(&self.scene.forward.spectrum(known.iter().flat_map(Molecule::layers)));

        self.executor.announce("merging");
        let spans: Vec<Vec<Span>> = packs.iter().map(|pack| self.spans_of(pack)).collect();
        for turn in 0..packs.len() {
            if self.overlaps(&spans[turn]) {
                packs[turn].fit = self.refit(&packs, &spans, turn)?;
            }
            let pack = &mut packs[turn];
            let spectrum_k = pack.score(&self.scene.forward, &self.observed, &self.model_k);
            pack.is_merged = pack.scores.satisfy(&self.settings.criteria);
            if pack.is_merged {
                self.merge(&spectrum_k);
            }
            let is_next_spoilt =
                pack.is_merged && packs.get(turn + 1).is_some_and(|next| self.is_stale(&next.fit, self.merges - 1));
            self.breadth = if is_next_spoilt { 1 } else { (2 * self.breadth).min(self.executor.slots()) };
        }
        std::mem::take(&mut self.ahead).into_values().for_each(|(ticket, _)| self.executor.cancel(ticket));

        let candidates = packs.iter_mut().filter(|pack| !pack.is_merged && self.overlaps(&self.spans_of(pack)));
        self.fit_all(candidates.collect(), "refitting the candidates")?;
        packs
            .iter_mut()
            .filter(|pack| !pack.is_merged)
            .for_each(|pack| _ = pack.score(&self.scene.forward, &self.observed, &self.model_k));
        Ok(packs)
    }

    fn fit_all(&mut self, packs: Vec<&mut Pack>, phase: &str) -> Result<()> {
        self.executor.announce(phase);
        let tasks: Vec<Vec<PackFit>> = packs.iter().map(|pack| pack.tasks(self.settings, phase)).collect();
        let counts: Vec<usize> = tasks.iter().map(Vec::len).collect();
        let mut fits = self.executor.run_all(&self.scene, tasks.into_iter().flatten().collect())?.into_iter();
        for (pack, count) in packs.into_iter().zip(counts) {
            let best = fits.by_ref().take(count).min_by(|a, b| a.loss.total_cmp(&b.loss));
            pack.fit = best.expect("a pack has a swarm");
        }
        Ok(())
    }

    /// The refit against the packs merged so far. An early start counts if nothing that it read has changed since.
    fn refit(&mut self, packs: &[Pack], spans: &[Vec<Span>], turn: usize) -> Result<BestFit> {
        loop {
            let due = (turn..packs.len()).filter(|&later| self.overlaps(&spans[later])).take(self.breadth);
            for later in due.collect::<Vec<usize>>() {
                // It will read about what the pack's first fit read.
                if self.ahead.get(&later).is_none_or(|&(_, merges)| self.is_stale(&packs[later].fit, merges)) {
                    let ticket =
                        self.executor.submit(&self.scene, vec![packs[later].task(self.settings, "merging")]).remove(0);
                    if let Some((stale, _)) = self.ahead.insert(later, (ticket, self.merges)) {
                        self.executor.cancel(stale);
                    }
                }
            }
            let (ticket, merges) = self.ahead.remove(&turn).expect("its own refit is the first that is due");
            let fit = self.executor.take(ticket)?;
            if !self.is_stale(&fit, merges) {
                return Ok(fit);
            }
        }
    }

    fn is_stale(&self, fit: &BestFit, merges: usize) -> bool {
        fit.read.iter().zip(&self.changed).any(|(&read, &changed)| read && changed > merges)
    }

    fn spans_of(&self, pack: &Pack) -> Vec<Span> {
        self.observed.spans_of(&self.scene.forward.band, &pack.spectrum(&self.scene.forward))
    }

    fn overlaps(&self, spans: &[Span]) -> bool {
        let next = |ours: &Span| self.spans.get(self.spans.partition_point(|theirs| theirs[1] <= ours[0]));
        spans.iter().any(|ours| next(ours).is_some_and(|theirs| theirs[0] < ours[1]))
    }

    fn merge(&mut self, spectrum_k: &[f32]) {
        self.merges += 1;
        let last = self.model_k.len() - 1;
        for (channel, ours_k) in spectrum_k.iter().enumerate().filter(|(_, k)| **k != 0.0) {
            self.model_k[channel] += ours_k;
            // The integral over a span reads a channel beyond each end.
            for near in [channel.saturating_sub(2), (channel + 2).min(last)] {
                self.changed[near / BLOCK] = self.merges;
            }
        }
        self.spans = self.observed.spans_of(&self.scene.forward.band, &self.model_k);
        self.scene.background = Arc::new(self.observed.less(&self.model_k));
    }
}
