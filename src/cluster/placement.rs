//! How many threads each rank gets, from the allocation and the binding.
//!
//! Threads can share the parts of one task, which ranks cannot. So a node's first rank takes over the CPUs of the others
//! there, and they sleep.

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use std::num::NonZeroUsize;

/// As many as the system's CPU sets hold.
const MOST_CPUS: usize = 1024;

/// One byte for each CPU of a node: 1 where a process may run.
type Mask = [u8; MOST_CPUS];

fn number_in_environment(names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// This process's rank, if an MPI launcher started it: Open MPI's, one that speaks PMIx or PMI, MVAPICH's or Cray's.
pub fn launcher_rank() -> Option<usize> {
    number_in_environment(&["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID"])
}

fn launcher_size() -> Option<usize> {
    number_in_environment(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"])
}

/// Whether it may have. Starting MPI takes longer than a small run does.
pub fn has_other_ranks() -> bool {
    launcher_rank().is_some() && launcher_size() != Some(1)
}

/// Whether it surely is.
pub fn is_one_of_several() -> bool {
    launcher_rank() > Some(0) || launcher_size() > Some(1)
}

pub struct Placement {
    /// For each rank. 0 if it has given its CPUs to another.
    pub threads: Vec<usize>,
    /// On rank 0's node: the CPUs that the ranks are bound to, and those that the launcher was given.
    cpus_bound: usize,
    cpus_given: usize,
}

impl Placement {
    pub fn alone(asked: Option<NonZeroUsize>) -> Self {
        let mask = own_mask();
        Self::new(vec![asked.map_or_else(|| allowed(count(&mask), 1, 1), NonZeroUsize::get)], &mask)
    }

    /// Every rank must call it.
    pub fn among(world: &SimpleCommunicator, asked: Option<NonZeroUsize>) -> Self {
        let node = world.split_shared(world.rank());
        let mut masks = vec![[0; MOST_CPUS]; node.size() as usize];
        node.all_gather_into(&own_mask()[..], masks.as_flattened_mut());
        let (me, ranks) = (node.rank() as usize, masks.len());
        let all: Mask = std::array::from_fn(|cpu| masks.iter().map(|mask| mask[cpu]).max().unwrap_or(0));
        let mut is_pooled = me == 0 && asked.is_none() && take_cpus(&all);
        node.process_at_rank(0).broadcast_into(&mut is_pooled);
        let own_threads = match (asked, is_pooled, me) {
            (Some(asked), ..) => asked.get(),
            (None, true, 0) => allowed(count(&all), ranks, ranks),
            (None, true, _) => 0,
            (None, false, _) => allowed(share_of_cpus(&masks, me), 1, ranks),
        };
        let mut threads = vec![0; world.size() as usize];
        world.all_gather_into(&own_threads, &mut threads[..]);
        Self::new(threads, &all)
    }

    fn new(threads: Vec<usize>, bound: &Mask) -> Self {
        let cpus_bound = count(bound);
        let launcher = launcher_rank().and_then(|_| mask_of(std::os::unix::process::parent_id()));
        let allocated = number_in_environment(&["SLURM_CPUS_ON_NODE", "PBS_NUM_PPN"]).unwrap_or(usize::MAX);
        let cpus_given = launcher.map_or(cpus_bound, |mask| count(&mask).min(allocated));
        Self { threads, cpus_bound, cpus_given }
    }

    pub fn log(&self) {
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let (ranks, total) = (self.threads.len(), self.threads.iter().sum());
        log::info!("{ranks} rank{}, {total} thread{} in all", plural(ranks), plural(total));
        log::debug!("threads of each rank: {:?}", self.threads);
        if self.cpus_bound < self.cpus_given {
            log::warn!(
                "the ranks are bound to {} of the {} CPUs that the job has on this node. To use them all, give \
                 mpirun `--bind-to none`, or srun `--cpus-per-task`",
                self.cpus_bound,
                self.cpus_given
            );
        }
    }
}

fn count(mask: &Mask) -> usize {
    mask.iter().map(|&allowed| usize::from(allowed)).sum()
}

/// This covers a container's CPU quota, which no mask shows.
fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

fn own_mask() -> Mask {
    let usable = usable_cpus();
    mask_of(0).unwrap_or_else(|| std::array::from_fn(|cpu| u8::from(cpu < usable)))
}

#[cfg(target_os = "linux")]
fn mask_of(process: u32) -> Option<Mask> {
    // SAFETY: an all-zero set is valid, the call is told its size, and it holds `MOST_CPUS` bits.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let status = libc::sched_getaffinity(process as libc::pid_t, size_of_val(&set), &mut set);
        (status == 0).then(|| std::array::from_fn(|cpu| u8::from(libc::CPU_ISSET(cpu, &set))))
    }
}

#[cfg(not(target_os = "linux"))]
fn mask_of(_process: u32) -> Option<Mask> {
    None
}

/// Lets this thread, and those that it starts, run on some CPUs. False where each rank is confined to its own.
fn take_cpus(mask: &Mask) -> bool {
    let before = own_mask();
    bind(mask);
    if own_mask() != *mask {
        bind(&before);
    }
    own_mask() == *mask
}

/// Where there are as many threads as CPUs, keeps each to its own. At the start of a wave, Linux often wakes two on one
/// CPU, and takes some milliseconds to part them.
pub fn pin_thread(index: usize, threads: usize) {
    let mask = own_mask();
    if count(&mask) == threads {
        let ours = (0..MOST_CPUS).filter(|&cpu| mask[cpu] == 1).nth(index);
        bind(&std::array::from_fn(|cpu| u8::from(Some(cpu) == ours)));
    }
}

#[cfg(not(target_os = "linux"))]
fn bind(_mask: &Mask) {}

#[cfg(target_os = "linux")]
fn bind(mask: &Mask) {
    // SAFETY: as in `mask_of`.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        (0..MOST_CPUS).filter(|&cpu| mask[cpu] == 1).for_each(|cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

/// How many of some CPUs the allocation lets a process use, where it works for `ranks` of the node's `of_ranks`.
fn allowed(cpus: usize, ranks: usize, of_ranks: usize) -> usize {
    // Where Slurm does not confine a job to its CPUs, the masks show other users' too.
    let of_node = number_in_environment(&["SLURM_CPUS_ON_NODE"]).map(|cpus| cpus * ranks / of_ranks);
    let of_tasks = number_in_environment(&["SLURM_CPUS_PER_TASK"]).map(|cpus| cpus * ranks);
    cpus.min(of_node.or(of_tasks).unwrap_or(usize::MAX)).min(usable_cpus()).max(1)
}

/// Deals each CPU of a node to the rank that has fewest so far, of those that may run on it.
fn share_of_cpus(masks: &[Mask], me: usize) -> usize {
    let mut shares = vec![0; masks.len()];
    for cpu in 0..MOST_CPUS {
        let allowed = masks.iter().zip(&mut shares).filter(|(mask, _)| mask[cpu] == 1);
        if let Some(share) = allowed.map(|(_, share)| share).min() {
            *share += 1;
        }
    }
    shares[me]
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    fn shares(bindings: &[Range<usize>]) -> Vec<usize> {
        let mask = |cpus: &Range<usize>| std::array::from_fn(|cpu| u8::from(cpus.contains(&cpu)));
        let masks: Vec<Mask> = bindings.iter().map(mask).collect();
        (0..masks.len()).map(|rank| share_of_cpus(&masks, rank)).collect()
    }

    #[test]
    fn ranks_divide_the_cpus_that_they_share() {
        assert_eq!(shares(&[0..56, 0..56]), [28, 28]);
        assert_eq!(shares(&[0..8, 0..8, 0..8]), [3, 3, 2]);
        assert_eq!(shares(&[0..28, 28..56, 0..28]), [14, 28, 14]);
        assert_eq!(shares(&[0..1, 1..2]), [1, 1]);
    }
}
