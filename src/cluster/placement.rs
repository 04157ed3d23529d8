//! How many threads each rank gets, from the allocation and the binding.

use crate::cores::usable_cpus;
use std::num::NonZeroUsize;

/// As many as the system's CPU sets hold.
pub const MOST_CPUS: usize = 1024;

/// One byte for each CPU of a node: 1 where a process may run.
pub type Mask = [u8; MOST_CPUS];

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

/// Starting MPI takes longer than a small run does, so it is not started without cause.
pub fn may_have_other_ranks() -> bool {
    launcher_rank().is_some() && launcher_size() != Some(1)
}

/// Whether it surely is.
pub fn is_one_of_several() -> bool {
    launcher_rank() > Some(0) || launcher_size() > Some(1)
}

pub struct Placement {
    /// For each rank.
    pub threads: Vec<usize>,
    /// On rank 0's node: the CPUs that the ranks are bound to, and those that the launcher was given.
    cpus_bound: usize,
    cpus_given: usize,
}

impl Placement {
    pub fn alone(asked: Option<NonZeroUsize>) -> Self {
        let masks = [own_mask()];
        Self::new(vec![asked.map_or_else(|| threads_among(&masks, 0), NonZeroUsize::get)], &masks)
    }

    /// `masks` are those of the ranks on this node.
    pub fn new(threads: Vec<usize>, masks: &[Mask]) -> Self {
        let cpus_bound = (0..MOST_CPUS).filter(|&cpu| masks.iter().any(|mask| mask[cpu] == 1)).count();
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

pub fn own_mask() -> Mask {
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

/// The threads of one of a node's ranks: its share of the CPUs, within the allocation.
pub fn threads_among(masks: &[Mask], me: usize) -> usize {
    // Where Slurm does not confine a job to its CPUs, the masks show other users' too.
    let of_node = number_in_environment(&["SLURM_CPUS_ON_NODE"]).map(|cpus| cpus / masks.len());
    let allocated = of_node.or(number_in_environment(&["SLURM_CPUS_PER_TASK"])).unwrap_or(usize::MAX);
    share_of_cpus(masks, me).min(allocated).min(usable_cpus()).max(1)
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
