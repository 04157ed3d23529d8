//! Contours, by marching squares.

use super::panel::Point;
use std::collections::BTreeMap;

/// The closed lines on which a square grid has a value, in units of its steps. Its border must lie below that value.
pub fn outlines(grid: &[f64], side: usize, level: f64) -> Vec<Vec<Point>> {
    // A crossing is named by the nodes on either side of it, the inner one first.
    let mut next = BTreeMap::new();
    for first in (0..side * (side - 1)).filter(|node| node % side + 1 < side) {
        let corners = [first, first + 1, first + side + 1, first + side];
        let is_inside = |corner: usize| grid[corners[corner % 4]] > level;
        for leaving in (0..4).filter(|&corner| is_inside(corner) && !is_inside(corner + 1)) {
            let entering = (leaving + 2..).find(|&corner| is_inside(corner)).expect("the corners come round again");
            let edge = |inner: usize, outer: usize| [corners[inner % 4], corners[outer % 4]];
            next.insert(edge(leaving, leaving + 1), edge(entering, entering - 1));
        }
    }
    let place = |[inner, outer]: [usize; 2]| {
        let share = (grid[inner] - level) / (grid[inner] - grid[outer]);
        [[inner % side, outer % side], [inner / side, outer / side]]
            .map(|[from, to]| from as f64 + share * (to as f64 - from as f64))
    };
    let mut outlines = Vec::new();
    while let Some((_, start)) = next.pop_first() {
        outlines.push(std::iter::successors(Some(start), |crossing| next.remove(crossing)).map(place).collect());
    }
    outlines
}

#[test]
fn two_cones_have_a_circle_each() {
    let centres = [[5.0, 6.0], [14.3, 12.0]];
    let distance =
        |[x, y]: Point| centres.iter().map(|centre| f64::hypot(x - centre[0], y - centre[1])).fold(f64::MAX, f64::min);
    let grid: Vec<f64> = (0..400).map(|node| -distance([f64::from(node % 20), f64::from(node / 20)])).collect();
    let outlines = outlines(&grid, 20, -3.2);
    assert_eq!(outlines.len(), 2);
    assert!(
        outlines
            .iter()
            .all(|outline| outline.len() > 20 && outline.iter().all(|&point| (distance(point) - 3.2).abs() < 0.05))
    );
}
