//! MPI. Each rank has one thread that speaks it, while its other threads lead jobs and compute.

mod borrower;
mod dealer;
mod lender;
mod post;
mod wire;

use super::placement::{self, MOST_CPUS, Placement};
use super::{Cluster, Offer, Signals, catching};
use crate::cores::STACK_BYTES;
use anyhow::{Context, Result, ensure};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use post::Post;
use std::num::NonZeroUsize;
use std::thread;

/// Host names are cut to this length.
const HOST_BYTES: usize = 64;

/// As [`super::launch`], under a launcher.
pub fn launch(
    threads: Option<NonZeroUsize>,
    signals: Signals,
    lead: impl FnOnce(&Cluster) -> Result<()> + Send,
    follow: impl FnOnce(&Cluster, Offer) -> Result<()> + Send,
) -> Result<()> {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).context("MPI was already started")?;
    let world = universe.world();
    ensure!(
        world.size() > 1 || !placement::is_one_of_several(),
        "the launcher started several ranks, but MPI sees only one. Use the mpirun of the MPI library that the \
         program was built with: {}",
        mpi::environment::library_version().unwrap_or_default().lines().next().unwrap_or_default()
    );
    let (rank, hosts) = (world.rank() as usize, hosts(&world));
    let cluster = or_abort(&world, || Cluster::start(placement(&world, threads), rank, signals));
    // Rank 0 decides when to stop, and the other ranks' work must first reach a checkpoint.
    let _shield = (rank > 0).then(|| cluster.signals.shield());
    let drive = || {
        let result = catching(|| match rank {
            0 => lead(&cluster),
            _ => cluster.mailbox.wait(|mail| mail.offer.take()).map_or(Ok(()), |offer| follow(&cluster, offer)),
        });
        match &result {
            // Rank 0 would wait for ever for this rank's jobs.
            Err(error) if rank > 0 => {
                log::error!("rank {rank}: {error:#}");
                std::process::exit(1)
            }
            _ => cluster.dismiss_ranks(),
        }
        result
    };
    thread::scope(|scope| {
        let driver =
            or_abort(&world, || Ok(thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drive)?));
        or_abort(&world, || Post::new(&world, &cluster, hosts).serve());
        drop(universe);
        driver.join().expect("its panics are caught")
    })
}

/// Every rank must call it.
fn placement(world: &SimpleCommunicator, asked: Option<NonZeroUsize>) -> Placement {
    let node = world.split_shared(world.rank());
    let mut masks = vec![[0; MOST_CPUS]; node.size() as usize];
    node.all_gather_into(&placement::own_mask()[..], masks.as_flattened_mut());
    let own = asked.map_or_else(|| placement::threads_among(&masks, node.rank() as usize), NonZeroUsize::get);
    let mut threads = vec![0; world.size() as usize];
    world.all_gather_into(&own, &mut threads[..]);
    Placement::new(threads, &masks)
}

/// The name of each rank's host. Every rank must call it.
fn hosts(world: &SimpleCommunicator) -> Vec<String> {
    let mut own = mpi::environment::processor_name().unwrap_or_default().into_bytes();
    own.resize(HOST_BYTES, b' ');
    let mut all = vec![0u8; HOST_BYTES * world.size() as usize];
    world.all_gather_into(&own[..], &mut all[..]);
    all.chunks(HOST_BYTES).map(|name| String::from_utf8_lossy(name).trim_end().into()).collect()
}

/// Ends every rank if `work` fails. Leaving by MPI_Finalize would wait for ever for the others.
fn or_abort<T>(world: &impl Communicator, work: impl FnOnce() -> Result<T>) -> T {
    catching(work).unwrap_or_else(|error| {
        log::error!("rank {}: {error:#}", world.rank());
        world.abort(1)
    })
}
