//! Gets spectra to tasks. A rank reads its own if it sees the files, and otherwise rank 0 sends them.

use crate::executor::{Executor, Scene, Task};
use crate::survey::Survey;
use crate::survey::cube::{Access, Cubes, Patch};
use crate::survey::fits::pieces;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Files are slow in small pieces, so a task that does little with each value takes up to this many.
const STRIP_VALUES: usize = 1 << 22;
/// Tasks that are out for each thread, so that none idles while the oldest is waited for.
const TASKS_PER_THREAD: usize = 8;
/// The most values that rank 0 has read and not heard back about.
const MOST_SENT_VALUES: usize = 80 << 20;

/// The pixels of one task.
#[derive(Serialize, Deserialize)]
pub struct Portion {
    pub patch: Patch,
    sent: Option<Vec<Option<Survey>>>,
}

impl Portion {
    /// Row by row. None if this rank cannot read them.
    pub fn spectra(&mut self, access: &Access) -> Option<Vec<Option<Survey>>> {
        self.sent.take().or_else(|| access.open()?.read(&self.patch).ok())
    }

    pub fn pixels(&self) -> u64 {
        (self.patch[0].len() * self.patch[1].len()) as u64
    }
}

pub struct Feed<'a> {
    pub cubes: Cubes,
    pub executor: &'a mut dyn Executor,
    /// Until a rank has failed to read them.
    are_shared: bool,
}

impl<'a> Feed<'a> {
    pub fn new(cubes: Cubes, executor: &'a mut dyn Executor) -> Self {
        Self { cubes, executor, are_shared: true }
    }

    /// The map in whole rows, or in parts of a row where one is too large.
    pub fn strips(&self) -> Vec<Patch> {
        let ([width, height], pixels) = (self.cubes.size(), STRIP_VALUES / self.cubes.channels());
        pieces(0..height, pixels / width).flat_map(|y| pieces(0..width, pixels).map(move |x| [x, y.clone()])).collect()
    }

    /// Runs a task on each patch, and delivers their outputs in order. A task gives none if it cannot read its spectra.
    pub fn each<T: Task<Output = Option<U>>, U>(
        &mut self,
        scene: &Scene<T::Background>,
        patches: &[Patch],
        task: impl Fn(Portion) -> T,
        mut deliver: impl FnMut(&mut Self, &Patch, U) -> Result<()>,
    ) -> Result<()> {
        let pixels = patches.iter().map(|[x, y]| x.len() * y.len()).max().unwrap_or(1);
        let (mut waiting, mut done) = (VecDeque::new(), 0);
        while done < patches.len() {
            let most_sent =
                if self.are_shared { usize::MAX } else { MOST_SENT_VALUES / (pixels * self.cubes.channels()) };
            let most = (TASKS_PER_THREAD * self.executor.slots()).min(most_sent).max(1);
            for patch in &patches[done + waiting.len()..patches.len().min(done + most)] {
                let sent = if self.are_shared { None } else { Some(self.cubes.read(patch)?) };
                waiting.extend(self.executor.submit(scene, vec![task(Portion { patch: patch.clone(), sent })]));
            }
            match self.executor.take(waiting.pop_front().context("no task is under way")?)? {
                Some(output) => {
                    deliver(self, &patches[done], output)?;
                    done += 1;
                }
                None => {
                    log::info!("A rank cannot read the cubes, so rank 0 reads them for all.");
                    waiting.drain(..).for_each(|handle| self.executor.cancel(handle));
                    self.are_shared = false;
                }
            }
        }
        Ok(())
    }
}
