//! The executor: threads, ranks, checkpoints.
//!
//! Each rank has a queue of tasks, and its threads work through it. A job's method fills the queue of the rank that leads
//! it, and the thread that owns MPI lends tasks from there to other ranks. Nothing here knows what a task does.

#![cfg_attr(not(feature = "mpi"), allow(dead_code, reason = "some parts only serve other ranks"))]

mod checkpoint;
mod dispatcher;
mod fingerprint;
mod job;
mod kinds;
mod list;
mod parcel;
mod placement;
pub mod progress;
mod queue;
#[cfg(feature = "mpi")]
mod ranks;
mod signals;
mod task_table;
pub mod trace;
mod watcher;

pub use fingerprint::Fingerprint;
pub use job::{Interrupted, Plan, is_unfinished};
pub use list::{Ending, Offer};
pub(crate) use parcel::key_of;
pub use placement::launcher_rank;
pub use watcher::Watcher;

use crate::cores;
use crate::error::{Error, ErrorKind};
use crate::executor::Executor;
use anyhow::{Result, anyhow};
use dispatcher::Dispatcher;
use placement::Placement;
use queue::Queue;
use signals::Signals;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use task_table::TaskTable;
use trace::Recorder;

/// This rank's threads, and its view of the other ranks.
pub struct Cluster {
    rank: usize,
    queue: Arc<Queue>,
    signals: Signals,
    placement: Placement,
    /// The first job logs the placement, so that it is not the first thing said about bad input.
    placement_logged: Once,
    /// This rank's threads, and those of the ranks that it lends tasks to.
    slots: AtomicUsize,
    tickets_issued: AtomicU64,
    ranks_dismissed: AtomicBool,
    mailbox: list::Mailbox,
}

impl Cluster {
    /// How many of this rank's tasks can run at once.
    pub fn slots(&self) -> usize {
        self.slots.load(Ordering::Relaxed)
    }

    pub fn has_other_ranks(&self) -> bool {
        self.placement.threads.len() > 1
    }

    /// Says that no job has any more tasks. The other ranks then leave, and MPI ends while rank 0 writes.
    pub fn dismiss_ranks(&self) {
        self.ranks_dismissed.store(true, Ordering::Release);
        self.queue.wake_mpi();
    }

    fn start(placement: Placement, rank: usize, signals: Signals) -> Result<Self> {
        let threads = placement.threads[rank];
        let slots = if rank == 0 { placement.threads.iter().sum() } else { threads }.into();
        let (queue, placement_logged) = (Queue::new(threads, rank)?, Once::new());
        let (tickets_issued, ranks_dismissed, mailbox) = Default::default();
        Ok(Self { rank, queue, signals, placement, placement_logged, slots, tickets_issued, ranks_dismissed, mailbox })
    }

    fn log_placement(&self) {
        if self.rank == 0 {
            self.placement_logged.call_once(|| self.placement.log());
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.queue.clear();
    }
}

/// Runs `lead` on rank 0, while the other ranks compute for it. If it deals out a list, they call `follow`.
///
/// Call it once in a process. It takes over SIGINT, SIGTERM and SIGUSR1, and starts MPI if a launcher started us.
/// Under a [`Watcher`] it does neither, and can be called again.
pub fn launch(
    threads: Option<NonZeroUsize>,
    lead: impl FnOnce(&Cluster) -> Result<()> + Send,
    follow: impl FnOnce(&Cluster, Offer) -> Result<()> + Send,
) -> Result<()> {
    let watched = Signals::of_watcher();
    let may_use_mpi = watched.is_none();
    let signals = watched.map_or_else(Signals::install, Ok)?;
    if may_use_mpi && placement::may_have_other_ranks() {
        return ranks::launch(threads, signals, lead, follow);
    }
    let cluster = Cluster::start(Placement::alone(threads), 0, signals)?;
    catching(|| lead(&cluster))
}

#[cfg(not(feature = "mpi"))]
mod ranks {
    use super::{NonZeroUsize, Result, Signals};

    /// Left to run, every rank would do the whole job, in the same folder.
    pub fn launch<L, F>(_threads: Option<NonZeroUsize>, _signals: Signals, _lead: L, _follow: F) -> Result<()> {
        anyhow::ensure!(
            super::launcher_rank() > Some(0),
            "an MPI launcher started this program, but it was built without MPI. Start it without the launcher, and it \
             uses all of one machine's cores. For several machines, build it with MPI: `make install` in its source \
             folder (see docs/install.md)"
        );
        Ok(())
    }
}

/// Runs `method` on this process's [`cores::threads`], with no MPI, signals or checkpoint.
pub fn on_threads<T>(method: impl FnOnce(&mut dyn Executor) -> Result<T>) -> Result<T> {
    let signals = Signals::of_watcher().unwrap_or_default();
    let cluster = Cluster::start(Placement::alone(NonZeroUsize::new(cores::threads())), 0, signals)?;
    let table = Arc::new(TaskTable::default());
    std::thread::scope(|scope| {
        if Watcher::current().is_some() {
            let (mut progress, table, signals) = (progress::Progress::new(), &table, &cluster.signals);
            scope.spawn(move || {
                while table.stays_open_for(job::TICK) && !signals.received() {
                    progress.follow(table);
                }
                table.stop(Error::new(ErrorKind::Interrupted, "stopped before it had finished").into());
            });
        }
        let mut dispatcher = Dispatcher::new(&cluster, table.clone(), Default::default(), Recorder::new(false));
        let result = catching(|| method(&mut dispatcher));
        table.close();
        result
    })
}

/// Turns a panic into an error, so that the job ends in good order.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("a fault in the program, please report it: {}", text.unwrap_or("a panic")))
    })
}
