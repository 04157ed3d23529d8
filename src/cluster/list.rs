//! A list of jobs, such as surveys, each of which goes whole to one rank: that rank reads it, leads it and writes it.

use super::Cluster;
use crate::cores::STACK_BYTES;
use crate::store::SCRATCH_PREFIX;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Condvar, Mutex};
use std::{fs, thread};

/// While one job is read, merged or written, a rank's others keep its threads busy. More would only cost memory.
const MOST_JOBS_AT_ONCE: usize = 16;

/// How a job of a list ended. The rank that led it has logged why.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Finished,
    Failed,
    Interrupted,
}

/// Rank 0's invitation to lead jobs of a list, with what tells whether another rank sees the same files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    pub(super) jobs: usize,
    /// A file that rank 0 has put in the folder of the results.
    marker: String,
    inputs: u64,
}

/// What a rank tells rank 0 about a list.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// Rank 0's own first report.
    Opened(Offer),
    /// How many jobs it can lead at once: none if it does not see the files.
    Seats(usize),
    Ended(usize, Ending),
}

/// Between the threads that lead jobs and the thread that owns MPI.
#[derive(Default)]
pub(super) struct Mailbox {
    mail: Mutex<Mail>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Mail {
    pub reports: Vec<Report>,
    pub offer: Option<Offer>,
    /// Dealt to this rank, and not yet begun.
    pub jobs: VecDeque<usize>,
    /// Nothing more will come.
    pub is_closed: bool,
    /// On rank 0, once every job has ended.
    pub endings: Option<Vec<Ending>>,
}

impl Mailbox {
    pub fn put(&self, change: impl FnOnce(&mut Mail)) {
        change(&mut self.mail.lock().unwrap());
        self.changed.notify_all();
    }

    pub fn take_reports(&self) -> Vec<Report> {
        std::mem::take(&mut self.mail.lock().unwrap().reports)
    }

    /// Waits until `take` finds something, or nothing more will come.
    pub fn wait<T>(&self, take: impl Fn(&mut Mail) -> Option<T>) -> Option<T> {
        let mut mail = self.mail.lock().unwrap();
        loop {
            match take(&mut mail) {
                None if !mail.is_closed => mail = self.changed.wait(mail).unwrap(),
                found => return found,
            }
        }
    }
}

impl Cluster {
    /// Has `work` done once for each number below `jobs`, here or on a rank that answers with [`Self::follow_list`].
    ///
    /// The jobs write under `dir`. `inputs` gives a checksum of what they read, and is called only among other ranks.
    pub fn lead_list(
        &self,
        jobs: usize,
        dir: &Path,
        inputs: impl FnOnce() -> u64,
        work: impl Fn(usize) -> Ending + Sync,
    ) -> Result<Vec<Ending>> {
        if !self.has_other_ranks() {
            self.mailbox.put(|mail| (mail.jobs, mail.is_closed) = ((0..jobs).collect(), true));
            self.lead_jobs(self.seats(jobs), work)?;
            let mut endings = vec![Ending::Failed; jobs];
            for report in self.mailbox.take_reports() {
                if let Report::Ended(job, ending) = report {
                    endings[job] = ending;
                }
            }
            return Ok(endings);
        }
        let mark =
            || fs::create_dir_all(dir).and_then(|()| tempfile::NamedTempFile::with_prefix_in(SCRATCH_PREFIX, dir));
        let file =
            mark().with_context(|| format!("cannot write to {}; choose another folder with --out", dir.display()))?;
        let marker = file.path().file_name().unwrap_or_default().to_string_lossy().into();
        let offer = Offer { jobs, marker, inputs: inputs() };
        // The other ranks must get to save, even when this one has no job of its own.
        let _shield = self.signals.shield();
        self.log_placement();
        self.report(Report::Opened(offer));
        self.report(Report::Seats(self.seats(jobs)));
        self.lead_jobs(self.seats(jobs), work)?;
        self.mailbox.wait(|mail| mail.endings.take()).context("the list was left unfinished")
    }

    /// Another rank's part in [`Self::lead_list`]. A rank that does not see rank 0's files only computes for others.
    pub fn follow_list(
        &self,
        offer: Offer,
        dir: &Path,
        inputs: impl FnOnce() -> u64,
        work: impl Fn(usize) -> Ending + Sync,
    ) -> Result<()> {
        let sees_the_files = dir.join(&offer.marker).exists() && inputs() == offer.inputs;
        let seats = if sees_the_files { self.seats(offer.jobs) } else { 0 };
        self.report(Report::Seats(seats));
        self.lead_jobs(seats, work)
    }

    fn seats(&self, jobs: usize) -> usize {
        self.placement.threads[self.rank].min(MOST_JOBS_AT_ONCE).min(jobs)
    }

    fn report(&self, report: Report) {
        self.mailbox.put(|mail| mail.reports.push(report));
        self.queue.wake_mpi();
    }

    /// These threads mostly wait for tasks, so they are not among those that compute.
    fn lead_jobs(&self, seats: usize, work: impl Fn(usize) -> Ending + Sync) -> Result<()> {
        let serve = || {
            while let Some(job) = self.mailbox.wait(|mail| mail.jobs.pop_front()) {
                self.report(Report::Ended(job, work(job)));
            }
        };
        let thread = || thread::Builder::new().stack_size(STACK_BYTES);
        Ok(thread::scope(|scope| (0..seats).try_for_each(|_| thread().spawn_scoped(scope, serve).map(drop)))?)
    }
}
