//! Rank 0's choice of which rank leads each job of a list, and whom the ranks without a job compute for.

use crate::cluster::Ending;
use std::ops::Range;

#[derive(Debug, PartialEq)]
pub enum Decision {
    Lead { rank: usize, job: usize },
    Lend { from: usize, to: usize },
}

#[derive(Default)]
struct Rank {
    threads: usize,
    /// None until it has answered.
    seats: Option<usize>,
    leading: usize,
    computes_for: Option<usize>,
}

pub struct Dealer {
    ranks: Vec<Rank>,
    undealt: Range<usize>,
    endings: Vec<Option<Ending>>,
}

impl Dealer {
    pub fn new(jobs: usize, threads: &[usize]) -> Self {
        let ranks = threads.iter().map(|&threads| Rank { threads, ..Rank::default() }).collect();
        Self { ranks, undealt: 0..jobs, endings: vec![None; jobs] }
    }

    pub fn seat(&mut self, rank: usize, seats: usize) {
        self.ranks[rank].seats = Some(seats);
    }

    pub fn end(&mut self, rank: usize, job: usize, ending: Ending) {
        self.ranks[rank].leading -= 1;
        self.endings[job] = Some(ending);
    }

    /// Once every job has ended.
    pub fn endings(&self) -> Option<Vec<Ending>> {
        self.endings.iter().copied().collect()
    }

    /// The next thing to do, if there is one. Nothing is dealt until every rank has answered, or the first would get all.
    pub fn decide(&mut self) -> Option<Decision> {
        self.ranks.iter().all(|rank| rank.seats.is_some()).then(|| self.deal_job().or_else(|| self.deal_helper()))?
    }

    fn deal_job(&mut self) -> Option<Decision> {
        let with_room = self.numbered().filter(|(_, rank)| Some(rank.leading) < rank.seats);
        let rank = least(with_room.map(|(number, rank)| (number, rank.leading as f64 / rank.threads as f64)))?;
        let job = self.undealt.next()?;
        self.ranks[rank].leading += 1;
        Some(Decision::Lead { rank, job })
    }

    /// A rank with no job after the deal never gets one, so no rank both leads and computes for another.
    fn deal_helper(&mut self) -> Option<Decision> {
        let is_leading = |number: usize| self.ranks[number].leading > 0;
        let (to, _) =
            self.numbered().find(|(_, rank)| rank.leading == 0 && !rank.computes_for.is_some_and(is_leading))?;
        let mut threads: Vec<usize> = self.ranks.iter().map(|rank| rank.threads).collect();
        for rank in &self.ranks {
            rank.computes_for.inspect(|&leader| threads[leader] += rank.threads);
        }
        let leaders = self.numbered().filter(|(_, rank)| rank.leading > 0);
        let from = least(leaders.map(|(number, rank)| (number, threads[number] as f64 / rank.leading as f64)))?;
        self.ranks[to].computes_for = Some(from);
        Some(Decision::Lend { from, to })
    }

    fn numbered(&self) -> impl Iterator<Item = (usize, &Rank)> {
        self.ranks.iter().enumerate()
    }
}

/// The first rank with the least load.
fn least(loads: impl Iterator<Item = (usize, f64)>) -> Option<usize> {
    loads.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(rank, _)| rank)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::Index;

    #[test]
    fn spare_ranks_are_shared_evenly_among_the_leaders() {
        let mut dealer = Dealer::new(2, &[1; 6]);
        (0..6).for_each(|rank| dealer.seat(rank, 1));
        let leads = [(0, 0), (1, 1)].map(|(rank, job)| Decision::Lead { rank, job });
        let loans = [(0, 2), (1, 3), (0, 4), (1, 5)].map(|(from, to)| Decision::Lend { from, to });
        assert!(std::iter::from_fn(|| dealer.decide()).eq(leads.into_iter().chain(loans)));
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn each_job_is_led_once_and_no_rank_idles(
            other_seats in prop::collection::vec(0..4usize, 0..8),
            order in prop::collection::vec(any::<Index>(), 1..30),
        ) {
            let seats = [&[2], &other_seats[..]].concat();
            let mut dealer = Dealer::new(order.len(), &vec![4; seats.len()]);
            seats.iter().enumerate().for_each(|(rank, &seats)| dealer.seat(rank, seats));
            let (mut running, mut lenders, mut dealt) = (Vec::new(), vec![None; seats.len()], Vec::new());
            for pick in &order {
                while let Some(decision) = dealer.decide() {
                    match decision {
                        Decision::Lead { rank, job } => {
                            prop_assert_eq!(lenders[rank], None);
                            running.push((rank, job));
                            dealt.push(job);
                        }
                        Decision::Lend { from, to } => lenders[to] = Some(from),
                    }
                }
                let leading = |rank| running.iter().filter(|(leader, _)| *leader == rank).count();
                for (rank, &seats) in seats.iter().enumerate() {
                    prop_assert!(leading(rank) <= seats && leading(lenders[rank].unwrap_or(rank)) > 0);
                }
                prop_assert_eq!(dealer.endings(), None);
                let (rank, job) = running.remove(pick.index(running.len()));
                dealer.end(rank, job, Ending::Finished);
            }
            prop_assert_eq!(dealt, (0..order.len()).collect::<Vec<_>>());
            prop_assert!(dealer.endings().is_some());
        }
    }
}
