//! One job: a folder of its own, an executor, and a checkpoint that is kept up while it runs.

use super::checkpoint::Checkpoint;
use super::dispatcher::Dispatcher;
use super::progress::Progress;
use super::task_table::TaskTable;
use super::trace::{self, Recorder};
use super::{Cluster, Fingerprint, catching};
use crate::error::{Blame, ErrorKind};
use crate::executor::Executor;
use crate::store::{self, folder};
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// How often signals and the progress display are attended to.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// Running tasks get this long to send their state. mpirun leaves one second between SIGTERM and SIGKILL.
const SNAPSHOT_GRACE: Duration = Duration::from_millis(200);
/// Outputs are saved early rather than take more memory than this.
const MOST_UNSAVED_BYTES: usize = 16 << 20;

pub struct Plan<'a> {
    pub dir: &'a Path,
    /// The files whose presence means that the folder holds earlier results.
    pub outputs: &'a [&'a str],
    pub inputs: Fingerprint,
    /// Replace earlier results, and a checkpoint that cannot be resumed.
    pub force: bool,
    pub checkpoint_every: Duration,
    pub trace: bool,
}

/// The error of a job that a signal has stopped, with its work saved.
#[derive(Debug)]
pub struct Interrupted(pub PathBuf);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "stopped by a signal; run the same command again to resume from {}", self.0.display())
    }
}

impl std::error::Error for Interrupted {}

/// Whether a job has begun in the folder and not finished.
pub fn is_unfinished(dir: &Path) -> bool {
    !matches!(Checkpoint::in_folder(dir).inputs(), Ok(None))
}

impl Cluster {
    /// For a job that has not begun, and now should not.
    pub fn stop_if_signalled(&self, dir: &Path) -> Result<()> {
        ensure!(!self.signals.received(), Interrupted(dir.into()));
        Ok(())
    }

    /// Runs `method`, which should end by writing its results. Several threads may each run a job at once.
    pub fn job<T>(&self, plan: Plan, method: impl FnOnce(&mut dyn Executor) -> Result<T>) -> Result<T> {
        let _lock = folder::lock(plan.dir).blame(ErrorKind::Output)?;
        let shield = self.signals.shield();
        let checkpoint = Checkpoint::in_folder(plan.dir);
        let is_new = claim(&plan, &checkpoint).blame(ErrorKind::Output)?;
        self.log_placement();

        let (finished, running) = (checkpoint.read_finished()?, checkpoint.read_running()?);
        if checkpoint.holds_work() {
            let (dir, tasks) = (checkpoint.path().display(), finished.tasks());
            log::info!("resuming from {dir}: {tasks} tasks finished, {} under way", running.len());
        }
        let table = Arc::new(TaskTable::default());
        table.lock().snapshots.extend(running);
        let mut keeper = Keeper { cluster: self, table: &table, checkpoint: &checkpoint, files: finished.files() };
        let mut dispatcher = Dispatcher::new(self, table.clone(), finished, Recorder::new(plan.trace));

        let progress = Progress::new();
        let result = thread::scope(|scope| {
            scope.spawn(|| {
                let begin = || if is_new { checkpoint.begin(&plan.inputs) } else { Ok(()) };
                if let Err(reason) = catching(|| begin().and_then(|()| keeper.watch(plan.checkpoint_every, progress))) {
                    table.stop(reason);
                }
                // All is saved, so a second Ctrl-C need not wait for the method to notice the first.
                drop(shield);
            });
            let result = catching(|| method(&mut dispatcher));
            table.close();
            self.queue.wake_mpi();
            result
        });

        let trace = { dispatcher }.recorder.finish(&self.placement.threads);
        match &result {
            Ok(_) => {
                if let Some(trace) = trace {
                    let path = plan.dir.join(trace::FILE);
                    store::write_bytes(&path, &serde_json::to_vec(&trace)?)?;
                    folder::add_to_run(plan.dir, [path])?;
                }
                checkpoint.remove()?;
            }
            Err(error) if error.is::<Interrupted>() => {}
            // The disk may be what failed, and the first error is the one to report.
            Err(_) if checkpoint.holds_work() => _ = keeper.save_finished(),
            Err(_) => _ = checkpoint.remove(),
        }
        result
    }
}

/// Removes any checkpoint that this job cannot resume, unless that would lose earlier work. True if it must begin one.
fn claim(plan: &Plan, checkpoint: &Checkpoint) -> Result<bool> {
    let earlier = match checkpoint.inputs() {
        Err(_) if plan.force => None,
        other => other?,
    };
    let differences = earlier.map(|earlier| plan.inputs.differences_from(&earlier));
    match differences {
        Some(differences) if differences.is_empty() && (!plan.force || checkpoint.is_sound()) => return Ok(false),
        _ if plan.force => {}
        Some(differences) if checkpoint.holds_work() => bail!(
            "{} is from a run with other inputs or settings:\n  {}\nRepeat that run to finish it, choose another \
             folder with --out, or add --force to discard it",
            checkpoint.path().display(),
            differences.join("\n  ")
        ),
        _ => {
            if let Some(name) = plan.outputs.iter().find(|name| plan.dir.join(name).exists()) {
                let dir = plan.dir.display();
                bail!(
                    "{dir} already holds results ({name}). Choose another folder with --out, or add --force to replace them"
                );
            }
        }
    }
    checkpoint.remove().map(|()| true)
}

/// Saves the job's work from a thread of its own, so that neither the method nor the tasks wait for the disk.
struct Keeper<'a> {
    cluster: &'a Cluster,
    table: &'a TaskTable,
    checkpoint: &'a Checkpoint,
    /// Of finished tasks.
    files: usize,
}

impl Keeper<'_> {
    /// Returns once the method has, or with the reason why the job must stop.
    fn watch(&mut self, interval: Duration, mut progress: Progress) -> Result<()> {
        let mut last_saved = Instant::now();
        while self.table.stays_open_for(TICK) {
            progress.follow(self.table);
            let unsaved_bytes = self.table.lock().unsaved_bytes;
            if self.cluster.signals.received() {
                // Finished tasks first, in case SIGKILL is close behind.
                self.save_finished()?;
                self.save_all()?;
                bail!(Interrupted(self.checkpoint.path().into()));
            } else if last_saved.elapsed() >= interval {
                last_saved = Instant::now();
                self.save_all()?;
            } else if unsaved_bytes > MOST_UNSAVED_BYTES {
                self.save_finished()?;
            }
        }
        Ok(())
    }

    fn save_all(&mut self) -> Result<()> {
        self.cluster.queue.ask_for_snapshots();
        if self.table.stays_open_for(SNAPSHOT_GRACE) {
            let running: Vec<_> = self.table.lock().snapshots.clone().into_iter().collect();
            self.save_finished()?;
            self.checkpoint.write_running(&running)?;
        }
        Ok(())
    }

    fn save_finished(&mut self) -> Result<()> {
        let mut states = self.table.lock();
        states.unsaved_bytes = 0;
        let outputs = std::mem::take(&mut states.unsaved);
        drop(states);
        if !outputs.is_empty() {
            self.checkpoint.write_finished(self.files, &outputs)?;
            self.files += 1;
        }
        Ok(())
    }
}
