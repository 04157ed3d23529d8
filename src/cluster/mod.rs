//! The executor: threads, ranks, checkpoints.
//!
//! Each rank has a queue of tasks and threads that work through it. On rank 0 the methods fill the queue, and the
//! thread that owns MPI lends tasks to the other ranks. Nothing here knows what a task does.

mod checkpoint;
mod dispatcher;
mod fingerprint;
mod folder;
mod job;
mod kinds;
mod leader;
mod ledger;
mod placement;
pub mod progress;
mod queue;
mod signals;
pub mod trace;
mod wire;
mod worker;

pub use fingerprint::Fingerprint;
pub use job::{Interrupted, Plan, is_unfinished};
pub use placement::launcher_rank;

use crate::executor::Executor;
use anyhow::{Context, Result, anyhow, ensure};
use dispatcher::Dispatcher;
use ledger::Ledger;
use mpi::traits::Communicator;
use placement::Placement;
use queue::Queue;
use signals::Signals;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::thread;
use trace::Recorder;

/// As much as a main thread has, which is what the methods are tested on.
const STACK_BYTES: usize = 8 << 20;

/// All the threads of all the ranks, as rank 0 sees them.
pub struct Cluster {
    queue: Arc<Queue>,
    signals: Signals,
    placement: Placement,
    /// The first job logs the placement, so that it is not the first thing said about bad input.
    placement_logged: Once,
    tickets_issued: AtomicU64,
    ranks_dismissed: AtomicBool,
}

impl Cluster {
    /// How many tasks can run at once.
    pub fn slots(&self) -> usize {
        self.placement.threads.iter().sum()
    }

    /// Says that no job has any more tasks. The other ranks then leave, and MPI ends while rank 0 writes.
    pub fn dismiss_ranks(&self) {
        self.ranks_dismissed.store(true, Ordering::Release);
        self.queue.wake_mpi();
    }

    fn start(placement: Placement, rank: usize, signals: Signals) -> Result<Self> {
        let queue = Queue::start(placement.threads[rank], rank)?;
        let (tickets_issued, ranks_dismissed) = Default::default();
        Ok(Self { queue, signals, placement, placement_logged: Once::new(), tickets_issued, ranks_dismissed })
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.queue.close();
    }
}

/// Runs `lead` on rank 0, while the other ranks compute for it and then return `None`.
///
/// Call it once in a process. It takes over SIGINT, SIGTERM and SIGUSR1, and starts MPI if a launcher started us.
pub fn launch<T: Send>(
    threads: Option<NonZeroUsize>,
    lead: impl FnOnce(&Cluster) -> Result<T> + Send,
) -> Result<Option<T>> {
    let signals = Signals::install()?;
    if !placement::has_other_ranks() {
        let cluster = Cluster::start(Placement::alone(threads), 0, signals)?;
        start_helpers(cluster.slots());
        return catching(|| lead(&cluster)).map(Some);
    }

    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).context("MPI was already started")?;
    let world = universe.world();
    ensure!(
        world.size() > 1 || !placement::is_one_of_several(),
        "the launcher started several ranks, but MPI sees only one. Use the mpirun of the MPI library that the \
         program was built with: {}",
        mpi::environment::library_version().unwrap_or_default().lines().next().unwrap_or_default()
    );
    let rank = world.rank() as usize;
    let cluster = or_abort(&world, || Cluster::start(Placement::among(&world, threads), rank, signals));
    let own_threads = cluster.placement.threads[rank];
    if rank > 0 {
        start_helpers(own_threads);
        or_abort(&world, || worker::serve(&world, &cluster));
        return Ok(None);
    }
    let drive = || {
        start_helpers(own_threads);
        let result = catching(|| lead(&cluster));
        cluster.dismiss_ranks();
        result
    };
    thread::scope(|scope| {
        let driver =
            or_abort(&world, || Ok(thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drive)?));
        or_abort(&world, || leader::serve(&world, &cluster));
        drop(universe);
        driver.join().expect("its panics are caught").map(Some)
    })
}

/// Runs `method` on as many threads as the program's rayon pool has, with no MPI, signals or checkpoint.
pub fn on_threads<T>(method: impl FnOnce(&mut dyn Executor) -> Result<T>) -> Result<T> {
    let threads = NonZeroUsize::new(rayon::current_num_threads());
    let cluster = Cluster::start(Placement::alone(threads), 0, Signals::default())?;
    let ledger = Arc::new(Ledger::default());
    let result = method(&mut Dispatcher::new(&cluster, ledger.clone(), Default::default(), Recorder::new(false)));
    ledger.close();
    result
}

/// Maps the items on `at_once` threads of their own, each of which may run jobs.
pub fn side_by_side<T: Send, U: Send>(items: Vec<T>, at_once: usize, work: impl Fn(T) -> U + Sync) -> Result<Vec<U>> {
    let threads = at_once.min(items.len());
    let (waiting, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(BTreeMap::new()));
    let next = || waiting.lock().unwrap().next();
    let serve = || {
        while let Some((index, item)) = next() {
            let outcome = work(item);
            done.lock().unwrap().insert(index, outcome);
        }
    };
    thread::scope(|scope| {
        (0..threads)
            .try_for_each(|_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, serve).map(drop))
    })?;
    Ok(done.into_inner().unwrap().into_values().collect())
}

/// Starts the threads that help with loops, unless the program has done so. The caller counts as one of them: rayon would
/// wake a spare one to look for work, and pieces then wait behind it while a core idles.
fn start_helpers(threads: usize) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).stack_size(STACK_BYTES);
    let _ = pool.use_current_thread().build_global();
}

/// Ends every rank if `work` fails. Leaving by MPI_Finalize would wait for ever for the others.
fn or_abort<T>(world: &impl Communicator, work: impl FnOnce() -> Result<T>) -> T {
    catching(work).unwrap_or_else(|error| {
        log::error!("rank {}: {error:#}", world.rank());
        world.abort(1)
    })
}

/// Turns a panic into an error, so that the job ends in good order.
pub(crate) fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("a fault in the program, please report it: {}", text.unwrap_or("a panic")))
    })
}
