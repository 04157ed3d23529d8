//! Replays a run's trace on cores that are not there.
//!
//! Rank 0 does its own work in the recorded order and waits where it waited. The costs of MPI are the assumptions below.

use spectuner_mpi::cluster::trace::{Action, Trace};
use spectuner_mpi::cores::Clock;
use std::collections::{HashMap, HashSet};

/// For mpirun, MPI_Init and MPI_Finalize: 0.1 s for 2 ranks, as measured, and 0.35 s for 64.
const LAUNCH_S: f64 = 0.094;
const LAUNCH_PER_RANK_S: f64 = 0.004;
/// Of rank 0's link, which sends each scene to each rank in turn.
const BYTES_PER_S: f64 = 5e9;
const DECODED_BYTES_PER_S: f64 = 1e9;
/// Rank 0's time to hand out one task and take its outcome.
const MESSAGE_S: f64 = 10e-6;
/// An idle rank sleeps for this share of the time that it has been idle, within these limits.
const NAP: (f64, [f64; 2]) = (1.0 / 16.0, [100e-6, 5e-3]);

#[derive(Default)]
struct Rank {
    free_at_s: f64,
    parcels: HashSet<u64>,
}

#[derive(Default)]
pub struct Phase {
    pub name: String,
    pub tasks: usize,
    /// Of the tasks and of the method itself.
    pub work_s: f64,
    /// How long it would last with cores to spare.
    pub span_s: f64,
}

impl Phase {
    /// Graham's bound: where no core idles while there is work to take, it lasts no longer than this.
    pub fn seconds(&self, cores: usize) -> f64 {
        self.span_s + (self.work_s - self.span_s) / cores as f64
    }
}

/// On ranks of one node, which pool their cores.
pub fn pooled_s(trace: &Trace, ranks: usize) -> f64 {
    launch_s(ranks) + phases(trace).iter().map(|phase| phase.seconds(ranks)).sum::<f64>()
}

pub fn phases(trace: &Trace) -> Vec<Phase> {
    let (times, mut finishes_s) = (task_times(trace), HashMap::new());
    let (mut now_s, mut phases) = (0.0, vec![Phase { name: "start".into(), ..Phase::default() }]);
    for event in &trace.events {
        let (phase, before_s) = (phases.last_mut().unwrap(), now_s);
        phase.work_s += event.serial_s;
        now_s += event.serial_span_s;
        match &event.action {
            Action::Submit { tickets, .. } => {
                for (ticket, time) in tickets.iter().filter_map(|ticket| times.get_key_value(ticket)) {
                    finishes_s.insert(*ticket, now_s + time.span_s);
                    phase.tasks += 1;
                    phase.work_s += time.work_s;
                }
            }
            Action::Take { ticket, .. } => now_s = f64::max(now_s, finishes_s[ticket]),
            Action::Announce { .. } | Action::Cancel { .. } | Action::End => {}
        }
        phase.span_s += now_s - before_s;
        if let Action::Announce { phase } = &event.action {
            phases.push(Phase { name: phase.clone(), ..Phase::default() });
        }
    }
    phases
}

/// On ranks that each keep their one core. Tasks start in their recorded order, each on the rank that is free first.
pub fn apart_s(trace: &Trace, ranks: usize) -> f64 {
    let (times, mut finishes_s) = (task_times(trace), HashMap::new());
    let mut ranks: Vec<Rank> = (0..ranks).map(|_| Rank::default()).collect();
    let (mut now_s, mut link_free_at_s) = (0.0, 0.0f64);
    for event in &trace.events {
        // The method shares a core with rank 0's tasks.
        if ranks[0].free_at_s > now_s {
            ranks[0].free_at_s += event.serial_s;
        }
        now_s += event.serial_s;
        match &event.action {
            Action::Submit { tickets, scene } => {
                for (ticket, time) in tickets.iter().filter_map(|ticket| times.get_key_value(ticket)) {
                    let ready_s = |index: &usize| ranks[*index].free_at_s.max(now_s);
                    let index = (0..ranks.len()).min_by(|a, b| ready_s(a).total_cmp(&ready_s(b))).unwrap();
                    let (mut start_s, rank) = (ready_s(&index), &mut ranks[index]);
                    let mut reply_s = 0.0;
                    if index > 0 {
                        let new = scene.iter().filter(|(key, _)| rank.parcels.insert(*key));
                        let bytes = new.map(|&(_, size)| size as f64).sum::<f64>();
                        link_free_at_s = link_free_at_s.max(now_s) + MESSAGE_S + bytes / BYTES_PER_S;
                        let woken_s = now_s + nap_s(now_s - rank.free_at_s);
                        start_s = start_s.max(link_free_at_s).max(woken_s) + bytes / DECODED_BYTES_PER_S;
                        reply_s = nap_s(time.work_s);
                    }
                    rank.free_at_s = start_s + time.work_s;
                    finishes_s.insert(*ticket, rank.free_at_s + reply_s);
                }
            }
            Action::Take { ticket, .. } => now_s = now_s.max(finishes_s[ticket]),
            Action::Announce { .. } | Action::Cancel { .. } | Action::End => {}
        }
    }
    launch_s(ranks.len()) + now_s
}

/// Of the tasks that were not cancelled, by ticket.
fn task_times(trace: &Trace) -> HashMap<u64, Clock> {
    let taken = trace.events.iter().filter_map(|event| match event.action {
        Action::Take { ticket, task_s, task_span_s, .. } => {
            Some((ticket, Clock { work_s: task_s, span_s: task_span_s }))
        }
        _ => None,
    });
    taken.collect()
}

fn launch_s(ranks: usize) -> f64 {
    if ranks > 1 { LAUNCH_S + LAUNCH_PER_RANK_S * ranks as f64 } else { 0.0 }
}

fn nap_s(idle_s: f64) -> f64 {
    let (share, [shortest_s, longest_s]) = NAP;
    (share * idle_s).clamp(shortest_s, longest_s)
}
